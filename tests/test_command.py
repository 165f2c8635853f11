"""Tables from end to end, through make and the command."""

import ast
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from dataclasses import fields

import pytest
import torch
from conftest import ROOT
from helpers import rsrepro, write_ssdd

from rsrepro.cli import main
from rsrepro.errors import InputError
from rsrepro.experiment import Experiment
from rsrepro.notebook import TARGETS, find
from rsrepro.papers import TABLES
from rsrepro.settings import Settings
from rsrepro.training import checkpoint, loop

# The ladder's baseline is Table 3's, in ten steps.
SMOKE = ["run", "ladder", "--scale", "smoke", "--arms", "baseline", "--device", "cpu"]
REPORT = "results/ladder/bars-smoke"


def record_in(folder):
    return json.loads((folder / REPORT / "baseline-seed0.json").read_text())


def python_with(setup):
    """The command, after some set-up code. It saves no figure, which would double its time."""
    no_figures = "from rsrepro.report import style\nstyle.save = lambda *_: None"
    return [sys.executable, "-c", f"{setup}\n{no_figures}\nfrom rsrepro.cli import main\nmain()"]


@pytest.fixture(scope="module")
def bars(tmp_path_factory):
    return write_ssdd(tmp_path_factory.mktemp('it\'s "$(shell touch x)" `a` b') / "bars")


@pytest.fixture(scope="module")
def finished(bars, tmp_path_factory):
    """A table run through make and papermill, by a user who has a foreign "python3" kernel."""
    folder = tmp_path_factory.mktemp("finished {x}")
    (folder / "kernels/python3").mkdir(parents=True)
    foreign = {"argv": ["false"], "display_name": "foreign", "language": "python"}
    (folder / "kernels/python3/kernel.json").write_text(json.dumps(foreign))
    options = [f"DATA={bars}", f"RESULTS={folder}/results", f"RUNS={folder}/runs", "DEVICE=cpu"]
    environment = [f"BIN={os.path.dirname(sys.executable)!r}", "READY="]  # noqa: PTH120
    done = subprocess.run(
        ["make", "ladder", "SCALE=smoke", "ARMS=baseline", *options, *environment],
        cwd=ROOT,
        env=os.environ | {"JUPYTER_PATH": str(folder)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return folder, done


def test_make_prints_progress_the_table_and_the_reports_path(finished):
    folder, done = finished
    assert "left" in done.stderr
    assert f"{record_in(folder)['scores']['ap50']:.2f}" in done.stdout
    assert f"Report: {folder / REPORT / 'README.md'}" in done.stdout
    assert (folder / REPORT / "private/detections.jpg").exists()
    (executed,) = (folder / "runs").rglob("*.ipynb")
    assert executed.read_text().count('"image/png"') >= 2


def test_make_all_goes_on_after_a_target_that_fails(tmp_path):
    (tmp_path / "rsrepro").write_text('#!/bin/sh\necho "$2"\ntest "$2" != table2\n')
    (tmp_path / "rsrepro").chmod(0o755)
    command = ["make", "all", f"BIN={tmp_path}", "READY="]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode and set(done.stdout.split()) >= set(TARGETS)


def test_a_record_holds_no_absolute_path(finished):
    assert '"/' not in json.dumps(record_in(finished[0]))


def test_a_finished_run_is_reused_and_packed_without_jupyter(finished, bars):
    no_jupyter = "import sys\nfor m in ('papermill', 'IPython', 'nbformat'): sys.modules[m] = None"
    command = [*python_with(no_jupyter), *SMOKE, "--data", bars, "--direct", "--pack", "all.zip"]
    done = subprocess.run(command, cwd=finished[0], capture_output=True, text=True)
    assert "reusing" in done.stdout, done.stderr
    packed = zipfile.ZipFile(finished[0] / "all.zip")
    assert json.loads(packed.read("ladder/bars-smoke/baseline-seed0.json")) == record_in(
        finished[0]
    )


def test_a_killed_table_resumes_even_with_two_commands_at_once(finished, bars, tmp_path):
    # A published record must not spare the training, either.
    shutil.copytree(finished[0] / "results", tmp_path / "results")
    arguments = [*SMOKE, "--data", bars, "--direct"]
    doomed = python_with(
        "import os\nfrom rsrepro.training import checkpoint, loop\n"
        "loop.CHECKPOINT_SECONDS, save = 0, checkpoint.save\n"
        "checkpoint.save = lambda *given: (save(*given), os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([*doomed, *arguments], cwd=tmp_path).returncode == -signal.SIGKILL

    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "text": True}
    both = [subprocess.Popen([*python_with(""), *arguments], **options) for _ in range(2)]
    output = "".join(process.communicate()[0] for process in both)
    assert [process.returncode for process in both] == [0, 0]
    assert (output.count("resuming"), output.count("reusing")) == (1, 1)
    for part in ("scores", "resamples", "curves"):
        assert record_in(tmp_path)[part] == record_in(finished[0])[part]


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs in this process, which saves importing PyTorch again, and returns the exit's message."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rsrepro", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code

    monkeypatch.chdir(tmp_path)
    return run


def test_the_time_limit_stops_a_table_cleanly(command, bars, tmp_path, capsys, monkeypatch):
    def late(*given, save=checkpoint.save, now=time.time):
        save(*given)
        monkeypatch.setattr(time, "time", lambda: now() + 100)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "save", late)
    assert command("run", "table3", "--data", bars, "--time-limit", 100, "--direct") == 0
    assert "Stopped at the time limit" in capsys.readouterr().out
    assert list(tmp_path.rglob("checkpoint.safetensors"))


@pytest.mark.slow
def test_ssdd_scores_above_zero_at_smoke_scale(real_data, tmp_path):
    done = rsrepro(
        "run", "table3", *SMOKE[2:], "--data", real_data / "ssdd", "--direct", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    record = json.loads((tmp_path / "results/table3/ssdd-smoke/baseline-seed0.json").read_text())
    assert record["scores"]["ap50"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data", ".", "--direct"], "no data set found"),
        (["--scale", "huge"], "smoke or laptop or paper"),
        (["--seeds", "one"], "whole numbers"),
        (["--arms", "wz", "--direct"], "baseline, ws, constant"),
        (["--scale", "paper", "--device", "cpu", "--direct"], "WEIGHTS=FILE"),
        (["--gpus", "99", "--direct"], "GPUS is 99"),
        (["--cluster", "pbs"], "local or slurm"),
        (["--slurm", "partition=gpu"], "with CLUSTER=slurm"),
        (["--cluster", "slurm", "--slurm", "$(x)"], "long options"),
        pytest.param(
            ["--scale", "paper", "--direct"],
            "SCALE=paper needs a GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has a CUDA device"),
        ),
        pytest.param(
            ["--device", "cuda", "--direct"],
            "no CUDA device",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has a CUDA device"),
        ),
    ],
)
def test_an_error_is_one_message(command, tmp_path, monkeypatch, options, message):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    (said,) = command("run", "table3", *options).splitlines()
    assert message in said and not list(tmp_path.rglob("*.json"))


def test_an_error_in_the_kernel_is_one_message_too(tmp_path):
    done = rsrepro("run", "table3", "--data", "missing", cwd=tmp_path)
    (said,) = done.stderr.splitlines()
    assert done.returncode == 1 and "missing: no such folder" in said


@pytest.mark.parametrize(
    "bad",
    [{"validate": "false"}, {"time_limit": "1e-3"}, {"seeds": [-1]}, {"seeds": ""}, {"data": 5}],
)
def test_values_that_papermill_would_let_through(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Settings(**bad)


def test_a_full_disk_names_its_file_and_leaves_the_results_whole(command, finished, tmp_path):
    results = shutil.copytree(finished[0] / "results", tmp_path / "results")
    before = {path: path.read_bytes() for path in results.rglob("*") if path.is_file()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (99, limits[1]))
    try:
        said = command("report", "--results", results)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "scores_by_arm.png" in said and "free disk space" in said
    assert {path: path.read_bytes() for path in results.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(("target", "width"), [("table3", 16), ("balance-factor", 32)])
def test_given_weights_get_a_backbone_that_they_fit(bars, tmp_path, target, width):
    (tmp_path / "weights").touch()
    settings = Settings("smoke", str(bars), weights=str(tmp_path / "weights"))
    baseline = Experiment(TABLES[target], settings).baseline
    assert baseline.pretrained and baseline.detector.backbone.width == width


def test_results_that_cannot_be_written_stop_a_table_before_it_trains(bars, tmp_path):
    (tmp_path / "file").touch()  # Unlike a read-only folder, this also stops a superuser.
    results = str(tmp_path / "file" / "results")
    settings = Settings("smoke", str(bars), results=results, runs=str(tmp_path / "runs"))
    experiment = Experiment(TABLES["table3"], settings)
    with pytest.raises(OSError, match="results"):
        experiment.run(experiment.baseline)
    assert not (tmp_path / "runs").exists()


def test_an_unknown_name_among_papermills_parameters_is_an_error():
    with pytest.raises(InputError, match=r"No parameter is named sedes\. Try seeds"):
        Settings.from_notebook({"In": ["# Parameters\nsedes = 1"]})


@pytest.mark.slow
def test_a_mistyped_papermill_parameter_is_an_error(tmp_path):
    command = [sys.executable, "-m", "papermill", find("table3"), "out.ipynb", "-p", "sedes", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0
    assert "No parameter is named sedes. Try seeds" in done.stderr


@pytest.mark.parametrize("target", TARGETS)
def test_notebooks_have_no_outputs_only_literal_parameters_and_some_check(target):
    cells = json.loads(find(target).read_bytes())["cells"]
    assert not any(cell.get("outputs") for cell in cells)
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert any(isinstance(node, ast.Assert) for one in code for node in ast.walk(ast.parse(one)))
    (cell,) = (cell for cell in cells if "parameters" in cell["metadata"].get("tags", []))
    lines = ast.parse("".join(cell["source"])).body
    values = {line.targets[0].id: ast.literal_eval(line.value) for line in lines}
    assert values.keys() >= {field.name for field in fields(Settings)}
    assert (values["scale"], values["results"]) == ("smoke", "runs/results")
