import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import timm
import torch
from helpers import needs_cuda, write_ssdd
from safetensors.torch import load_file, save_file

import rsrepro
from rsrepro.data.readers.layouts import read_dataset
from rsrepro.data.views import Views
from rsrepro.errors import InputError, OutOfTimeError
from rsrepro.models.backbones.dla import DLAs
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.vector import VectorCode
from rsrepro.training import provenance
from rsrepro.training.arm import Arm, Schedule
from rsrepro.training.hardware import Hardware
from rsrepro.training.run import Runner

TINY = Arm(
    "tiny",
    CenterNet(VectorCode(), DLAs(width=4), head_width=16),
    Views(32, zoom=0.6, near_objects=0.8),
    Schedule(steps=6, batch=4, learning_rate=2e-3, weight_decay=1e-4, warmup_steps=2),
)
PRECISIONS = list(dict.fromkeys([torch.float32, Hardware.choose("cpu").precision]))


@pytest.fixture(scope="module")
def bars(tmp_path_factory):
    return read_dataset(write_ssdd(tmp_path_factory.mktemp("bars"), train=24, test=8))


@pytest.fixture
def runner(bars, tmp_path):
    return Runner(bars, tmp_path / "runs", Hardware.choose("cpu"))


def with_code(code):
    return replace(TINY, detector=replace(TINY.detector, code=code))


def weights_after(runner, arm=TINY, seed=0):
    run = runner.plan(arm, seed)
    runner.complete(run)
    return load_file(run.checkpoint)


def same(first, second):
    return first.keys() == second.keys() and all(first[k].equal(second[k]) for k in first)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_an_easy_task_is_learnt(bars, tmp_path, device):
    runner = Runner(bars, tmp_path, Hardware.choose(device))
    faster = {"steps": 100, "batch": 8, "learning_rate": 16e-3, "optimiser": "muon"}
    arm = replace(TINY, schedule=replace(TINY.schedule, **faster))
    assert runner.complete(runner.plan(arm, 0)).scores["ap50"] > 70


@pytest.mark.parametrize("precision", PRECISIONS, ids=str)
def test_a_seed_fixes_the_result_however_often_the_run_is_stopped(
    runner, tmp_path, monkeypatch, capsys, precision
):
    runner.hardware = replace(runner.hardware, precision=precision)
    unbroken = weights_after(runner)
    assert not same(unbroken, weights_after(runner, seed=1))

    runner.folder = tmp_path / "broken"
    with monkeypatch.context() as patch:  # Time runs out as soon as each attempt has begun.
        patch.setattr("rsrepro.training.run.train", stopping_after_one_step)
        for _ in range(3):
            with pytest.raises(OutOfTimeError):
                weights_after(runner)
    assert same(unbroken, weights_after(runner))
    assert "resuming at step 3" in capsys.readouterr().out


@needs_cuda
def test_a_run_stopped_on_a_gpu_goes_on_there_and_on_a_cpu(runner, monkeypatch, capsys):
    runner.hardware = Hardware.choose("cuda")
    with monkeypatch.context() as patch:
        patch.setattr("rsrepro.training.run.train", stopping_after_one_step)
        for _ in range(2):
            with pytest.raises(OutOfTimeError):
                weights_after(runner)
    runner.hardware = Hardware.choose("cpu")
    assert weights_after(runner)["losses/heatmap"].gt(0).all()
    assert "resuming at step 2" in capsys.readouterr().out


def stopping_after_one_step(model, batches, hardware, path, _deadline):
    return rsrepro.training.loop.train(model, batches, hardware, path, deadline=0)


def test_arms_that_differ_in_their_loss_see_the_same_batches(runner):
    arms = TINY, with_code(VectorCode("slender"))
    first, second = (runner._batches(runner.plan(arm, 0))[3] for arm in arms)
    assert first[0].equal(second[0])
    assert same(first[1], second[1])


def test_a_finished_run_is_reused(runner, monkeypatch):
    first = runner.complete(runner.plan(TINY, 0))
    monkeypatch.delattr("rsrepro.training.run.train")
    assert runner.complete(runner.plan(TINY, 0)) == first


def test_any_change_of_input_is_another_run(runner, bars, tmp_path, monkeypatch):
    runs = [runner.plan(TINY, 0), runner.plan(TINY, 1), runner.plan(with_code(VectorCode(1.1)), 0)]
    fewer = replace(bars, splits=bars.splits | {"train": bars.split("train")[1:]})
    runs.append(replace(runner, dataset=fewer).plan(TINY, 0))
    for content in ("one", "two"):
        runner.weights_file = tmp_path / "weights"
        runner.weights_file.write_text(content)
        runs.append(runner.plan(replace(TINY, pretrained=True), 0))
    monkeypatch.setattr(provenance, "code_fingerprint", lambda: "edited")
    runs.append(runner.plan(TINY, 0))
    assert len({run.folder for run in runs}) == len(runs)


@pytest.mark.parametrize(
    ("file", "old", "new", "matters"),
    [
        ("losses/vector.py", "0.5 * torch.exp", "0.6 * torch.exp", True),
        ("models/backbones/dla.py", "fine + enlarged", "fine - enlarged", True),
        ("data/crops.py", "0.299", "0.3", True),
        ("data/generated/harbour.py", "[1000, 700]", "[1000, 701]", True),
        ("losses/vector.py", "for a square", "for any square", False),
        ("report/figures.py", "0.2", "0.3", False),
    ],
)
def test_the_code_fingerprint_sees_edits_that_matter(tmp_path, file, old, new, matters):
    package = shutil.copytree(Path(rsrepro.__file__).parent, tmp_path / "rsrepro")
    source = (package / file).read_text(encoding="utf-8")
    assert old in source
    (package / file).write_text(source.replace(old, new), encoding="utf-8")
    assert (provenance.source_digest(package) != provenance.source_digest()) == matters


def test_a_kernel_with_old_code_loaded_refuses_to_train(runner, monkeypatch):
    monkeypatch.setattr(provenance, "source_digest", lambda: "edited on disk")
    with pytest.raises(InputError, match="Restart the kernel"):
        runner.plan(TINY, 0)


@dataclass(frozen=True)
class Diverging(VectorCode):
    def losses(self, outputs, codes):
        return super().losses(outputs, codes) | {"mine": torch.tensor(torch.inf)}


def test_a_users_own_loss_is_never_reused(runner):
    arm = with_code(Diverging())
    assert runner.plan(arm, 0).folder != runner.plan(arm, 0).folder


def test_a_loss_that_is_not_finite_stops_the_run(runner):
    run = runner.plan(with_code(Diverging()), 0)
    with pytest.raises(InputError, match="the mine loss became inf at step 1"):
        runner.complete(run)
    assert not run.checkpoint.exists()


def test_a_failed_write_leaves_the_last_checkpoint_whole(runner, monkeypatch):
    run = runner.plan(TINY, 0)
    monkeypatch.setattr("rsrepro.training.run.train", stopping_after_one_step)
    with pytest.raises(OutOfTimeError):
        runner.complete(run)
    before = run.checkpoint.read_bytes()

    def half_written(_tensors, path, _metadata):
        path.write_bytes(b"half")
        raise OSError("disk full")

    monkeypatch.setattr("rsrepro.training.checkpoint.save_file", half_written)
    with pytest.raises(OSError, match="disk full"):
        runner.complete(run)
    assert run.checkpoint.read_bytes() == before
    assert not list(run.folder.glob(".*"))


def test_pretrained_weights_reach_the_backbone(runner, tmp_path):
    state = timm.create_model("dla34").state_dict()
    runner.weights_file = tmp_path / "dla34.safetensors"
    save_file(state, runner.weights_file)
    still = replace(TINY.schedule, steps=1, learning_rate=1e-9)
    whole = CenterNet(VectorCode(), head_width=16)
    trained = weights_after(runner, replace(TINY, detector=whole, pretrained=True, schedule=still))
    name = "level4.tree2.tree2.conv2.weight"
    assert torch.allclose(trained[f"model/backbone.{name}"], state[name], atol=1e-6)
