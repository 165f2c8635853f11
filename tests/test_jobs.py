"""A table's runs as independent jobs."""

import shutil
import subprocess
import threading
import time
from dataclasses import dataclass, replace

import pytest
import torch
from helpers import write_ssdd

from rsrepro.data.views import Views
from rsrepro.errors import InputError, RunFailedError
from rsrepro.experiment import Experiment
from rsrepro.models.backbones.hourglass import Hourglass104
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.vector import VectorCode
from rsrepro.papers import TABLES
from rsrepro.report.report import Report
from rsrepro.settings import Settings
from rsrepro.training import jobs
from rsrepro.training.arm import Arm, Schedule
from rsrepro.training.hardware import Hardware

TABLE = replace(TABLES["table3"], pictures={})
BASELINE = Arm(
    "baseline",
    CenterNet(VectorCode(), Hourglass104(width=4), head_width=8),
    Views(128, zoom=1.0),
    Schedule(steps=2, batch=4, learning_rate=2e-3, weight_decay=0),
)


def arm_whose_loss(name, loss):
    """With a class that no other process can import, like one from a notebook's cell."""

    @dataclass(frozen=True)
    class Mine(VectorCode):
        def losses(self, outputs, codes):
            return super().losses(outputs, codes) | {"mine": torch.tensor(loss())}

    return replace(BASELINE, name=name, detector=replace(BASELINE.detector, code=Mine()))


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    monkeypatch.setattr("rsrepro.report.style.save", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    data = str(write_ssdd(tmp_path / "bars"))
    given = {"scale": "smoke", "data": data, "seeds": "0", "device": "cpu"}
    return lambda **options: Experiment(TABLE, Settings(**given | options))


def test_a_run_that_diverges_loses_no_other_and_is_named_until_it_is_made(experiment):
    table = experiment()
    with pytest.raises(RunFailedError, match=r"1 of 2 runs failed\. ws, seed 0: the mine loss"):
        table.run(arm_whose_loss("ws", lambda: torch.nan), BASELINE)
    assert Report.load(table.folder).arms == ["baseline"]
    assert "these runs failed: ws, seed 0." in (table.folder / "README.md").read_text("utf-8")
    with pytest.raises(InputError, match="no runs to draw"):
        table.detections("baseline")
    assert not table.run(replace(BASELINE, name="ws"), BASELINE).failed


@pytest.mark.slow
def test_a_local_job_that_crashes_loses_no_other(experiment):
    table = experiment(cluster="local")
    with pytest.raises(RunFailedError, match="crash, seed 0: its job failed"):
        table.run(arm_whose_loss("crash", lambda: 1 / 0), BASELINE)
    report = Report.load(table.folder)
    assert (report.arms, report.failed) == (["baseline"], ["crash, seed 0"])


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_local_job_whose_run_some_processes_share(experiment, processes):
    (record,) = experiment(cluster="local", gpus=processes).run(BASELINE).records
    assert record.hardware["processes"] == record.batch_pieces == processes
    assert sum(record.curves["ap_by_aspect"]["objects"]) == 2 * 4, "each image is scored once"


@pytest.mark.parametrize(
    ("visible", "gpus", "expected"),
    [("", 1, ["0", "1", "2"]), ("5,3,7", 1, ["5", "3", "7"]), ("5,3,7", 2, ["5,3"])],
)
def test_local_jobs_keep_to_the_cards_that_the_user_was_given(monkeypatch, visible, gpus, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    hardware = Hardware(torch.device("cuda"), torch.bfloat16)
    assert jobs.places(Settings(cluster="local", gpus=gpus), hardware, 9) == expected


def test_a_long_table_says_what_it_will_cost_and_stops_if_the_disk_is_too_small(
    experiment, monkeypatch, capsys, tmp_path
):
    table, usage = experiment(scale="laptop", seeds="0 1"), shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(InputError, match="Give another RUNS"):
        table.run(replace(BASELINE, schedule=replace(BASELINE.schedule, steps=10**6)))
    said = capsys.readouterr().out
    assert "Runs to make: 2 of 2" in said and " hours and " in said
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_later_arms_missing_weights_stop_a_long_table_before_it_trains(experiment, tmp_path):
    (tmp_path / "weights").write_text("not weights")
    table = experiment(scale="laptop", weights="weights")
    with pytest.raises(InputError, match="not a plain state dict"):
        table.run(BASELINE, replace(table.baseline, name="second"))
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.slurm
def test_a_requeued_slurm_job_resumes_and_one_that_crashes_is_named(experiment, tmp_path):
    """Needs a Slurm whose nodes see pytest's --basetemp. The other tests need none."""
    table = experiment(cluster="slurm", slurm="cpus-per-task=1 mem=2G")
    long = replace(BASELINE, schedule=replace(BASELINE.schedule, steps=600))

    def pre_empt():
        while not list(tmp_path.rglob("baseline-*/checkpoint.safetensors")):
            time.sleep(0.5)
        (log,) = (p for p in tmp_path.rglob("*.out") if "baseline, seed 0" in p.read_text())
        subprocess.run(["scancel", "--signal=USR2", log.name.split("_")[0]], check=True)

    threading.Thread(target=pre_empt, daemon=True).start()
    with pytest.raises(RunFailedError, match=r"1 of 2 runs failed\. crash, seed 0: its job failed"):
        table.run(long, arm_whose_loss("crash", lambda: 1 / 0))
    assert Report.load(table.folder).records[0].curves["loss"]["x"][-1] == 600
    logs = "".join(path.read_text() for path in tmp_path.rglob("*.out"))
    assert "Requeued job" in logs and "resuming at step" in logs
