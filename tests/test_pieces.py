"""A batch in pieces, in several processes, and in half precision."""

from dataclasses import replace

import pytest
import torch
from helpers import needs_cuda, write_ssdd
from safetensors.torch import load_file, save_file
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from rsrepro.data.crops import Crops
from rsrepro.data.readers.layouts import read_dataset
from rsrepro.data.views import Views
from rsrepro.errors import InputError, RunFailedError
from rsrepro.fast.recipe import recipe
from rsrepro.models.anchored.yolo import YOLOv3
from rsrepro.models.backbones.darknet import Darknet53
from rsrepro.models.backbones.dla import DLAs
from rsrepro.models.backbones.hourglass import Hourglass104
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.angle import AngleCode, CSLCode
from rsrepro.models.codes.size import SizeCode
from rsrepro.models.codes.vector import VectorCode
from rsrepro.models.weights import first_model
from rsrepro.training import checkpoint, loop, parallel, rehearsal
from rsrepro.training.arm import Arm, Schedule
from rsrepro.training.batches import Batches
from rsrepro.training.hardware import Hardware
from rsrepro.training.run import Runner
from rsrepro.training.step import Stepper, make_optimiser

CPU = Hardware(torch.device("cpu"), torch.float32)
SMALL = Arm(
    "small",
    CenterNet(VectorCode("slender"), Hourglass104(width=4), head_width=8),
    Views(128, zoom=1.0, near_objects=0.5),
    Schedule(steps=3, batch=8, learning_rate=2e-3, weight_decay=0),
)
YOLO = replace(SMALL, detector=YOLOv3(((9, 9), (26, 12), (40, 40)), backbone=Darknet53(width=2)))


@pytest.fixture(scope="module")
def bars(tmp_path_factory):
    return read_dataset(write_ssdd(tmp_path_factory.mktemp("bars"), train=8, test=5))


def gradients(arm, dataset, hardware, emptied=0):
    """One step's gradients and losses, with BatchNorm frozen and the first images' objects gone."""

    class Emptied(Crops):
        def batch(self, seed, step, count, wanted):
            views = super().batch(seed, step, count)
            bare = [replace(v, corners=v.corners[:0], labels=v.labels[:0]) for v in views]
            return (bare[:emptied] + views[emptied:])[wanted]

    rank = torch.distributed.get_rank() if hardware.processes > 1 else 0
    model = hardware.place(first_model(arm.detector, 1, 0, None))
    stepper = Stepper(model, make_optimiser(model, arm.schedule), hardware)
    model.eval()
    batches = Batches(Emptied(dataset, arm.views), arm, 0, 1)
    losses = stepper.backward(next(iter(batches.loader(0, hardware, rank))))
    return losses | {name: weight.grad.contiguous() for name, weight in model.named_parameters()}


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert (found[name].cpu() - values).abs().max() <= 2e-4 * values.abs().max() + 1e-9, name


@pytest.mark.parametrize("arm", [SMALL, YOLO], ids=["centernet", "yolo"])
@pytest.mark.parametrize("emptied", [0, 3, 8])
def test_passes_give_the_gradients_of_the_whole_batch(bars, arm, emptied):
    whole = gradients(arm, bars, CPU, emptied)
    assert_close(gradients(arm, bars, replace(CPU, passes=3), emptied), whole)


def test_two_processes_give_the_gradients_of_one_even_if_one_has_no_objects(bars, tmp_path):
    cases, two = (
        [(SMALL, 0, 1), (SMALL, 4, 1), (SMALL, 4, 2), (YOLO, 4, 1)],
        replace(CPU, processes=2),
    )

    def work():
        for index, (arm, emptied, passes) in enumerate(cases):
            found = gradients(arm, bars, replace(two, passes=passes), emptied)
            tensors = {name: values.clone() for name, values in found.items()}
            save_file(tensors, tmp_path / f"{index}-{torch.distributed.get_rank()}")
        torch.distributed.barrier()
        if not torch.distributed.get_rank():
            raise InputError("the first one's own message")
        torch.distributed.barrier()

    with pytest.raises(InputError, match="own message"):
        parallel.together(work, two)
    for index, (arm, emptied, _) in enumerate(cases):
        whole = gradients(arm, bars, CPU, emptied)
        for path in (tmp_path / f"{index}-{rank}" for rank in range(2)):
            assert_close(load_file(path), whole)


@needs_cuda
def test_two_gpus_share_a_run(bars, tmp_path):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    runner = Runner(bars, tmp_path, Hardware.choose("cuda", 2))
    record = runner.complete(runner.plan(SMALL, 0))
    assert (record.hardware["processes"], record.batch_pieces) == (2, 2)
    assert sum(record.curves["ap_by_aspect"]["objects"]) == 2 * 5


def test_loaders_in_other_processes_make_the_same_batches(bars):
    batches = Batches(Crops(bars, SMALL.views), SMALL, 0, 1)
    loaded = list(batches.loader(1, replace(CPU, loaders=2, passes=2)))
    assert [
        torch.cat([images for images, _ in pieces]).equal(batches[step][0])
        for step, pieces in enumerate(loaded, 1)
    ] == [True] * 2


def test_a_batch_is_cut_to_fit_alike_for_every_arm(bars, tmp_path, monkeypatch):
    narrow = replace(SMALL, schedule=replace(SMALL.schedule, steps=1))
    wide = replace(narrow, name="wide", detector=replace(SMALL.detector, head_width=1024))
    monkeypatch.setattr(rehearsal, "_PIXELS_THAT_FIT", 0)
    # The wide heads' maps alone are 2 × 1024 × 32² × 4 bytes, or 8.4 MB, for each input.
    monkeypatch.setattr(Hardware, "spare_bytes", 80e6)
    assert [rehearsal.passes_needed(arm, bars, CPU) for arm in (narrow, wide)] == [1, 2]
    runner = Runner(bars, tmp_path, CPU, arms=[narrow, wide])
    assert runner.complete(runner.plan(narrow, 0)).batch_pieces == 2


@pytest.mark.parametrize(("largest", "pieces"), [(2, 4), (1, None)])
def test_a_run_that_is_out_of_memory_goes_on_in_smaller_pieces(
    bars, tmp_path, monkeypatch, largest, pieces
):
    def backward(self, given, real=Stepper.backward):
        if len(given[0][0]) > largest:
            raise torch.OutOfMemoryError
        return real(self, given)

    monkeypatch.setattr(Stepper, "backward", backward)
    runner = Runner(bars, tmp_path, CPU)
    run = runner.plan(replace(YOLO, schedule=replace(YOLO.schedule, steps=1)), 0)
    if pieces:
        assert runner.complete(run).batch_pieces == pieces
    else:
        with pytest.raises(RunFailedError, match="smallest pieces"):
            runner.complete(run)


def test_more_gpus_than_a_batch_can_feed_are_refused(bars, tmp_path):
    runner = Runner(bars, tmp_path, replace(CPU, processes=5))
    with pytest.raises(InputError, match="Give fewer GPUS"):
        runner.complete(runner.plan(SMALL, 0))


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_fp16_skips_a_step_that_overflows_and_keeps_its_scale(bars, tmp_path, device, optimiser):
    hardware = replace(Hardware.choose(device), precision=torch.float16)
    schedule = replace(SMALL.schedule, steps=1, batch=2, optimiser=optimiser)
    arm = replace(YOLO, views=Views(64), schedule=schedule)
    batches = Batches(Crops(bars, arm.views), arm, 0, 1)
    for scale, moves in [(2.0**40, False), (1.0, True)]:
        model = hardware.place(first_model(arm.detector, 1, 0, None))
        before = [weight.clone() for weight in model.parameters()]
        checkpoint.save(tmp_path / "run", model, None, checkpoint.Progress(loss_scale=scale))
        loop.train(model, batches, hardware, tmp_path / "run")
        assert all(weight.isfinite().all() for weight in model.parameters())
        assert all(map(torch.equal, before, model.parameters(), strict=True)) != moves
        assert checkpoint.load(tmp_path / "run", model).loss_scale == (
            scale if moves else scale / 2
        )


def own_detectors(dataset):
    whole = CenterNet(VectorCode("slender"), DLAs("sa", "gc_sal", width=4))
    hourglass = CenterNet(SizeCode(), Hourglass104(width=4, separable=True, attention=True))
    selective = replace(YOLO.detector, backbone=Darknet53(2, selective=True, groups=2))
    arms = [replace(SMALL, detector=one) for one in (whole, hourglass, selective)]
    return [*arms, recipe(dataset, 3, pretrained=False)]


def test_a_step_reads_no_value_back(bars):
    """Fake tensors have no values, so any read of one fails."""
    for arm in own_detectors(bars):
        model = CPU.place(first_model(arm.detector, 1, 0, None))
        images, targets = Batches(Crops(bars, arm.views), arm, 0, 1)[0]
        with FakeTensorMode(allow_non_fake_inputs=True) as fake:
            targets = {name: fake.from_tensor(one) for name, one in targets.items()}
            total = sum(model(fake.from_tensor(images), targets).values())
            torch.autograd.grad(total, list(model.parameters()))  # DDP needs every one in use.
            with pytest.raises(RuntimeError, match="_local_scalar_dense"):
                total.item()


class NoLiterals(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert operation is not torch.ops.aten.lift_fresh.default, "a GPU would wait for this copy"
        return operation(*arguments, **options or {})


def test_centernets_step_makes_no_tensor_from_a_list(bars):
    whole, hourglass, _, fast = own_detectors(bars)
    codes = [replace(whole.detector, code=code) for code in (AngleCode(), CSLCode())]
    for arm in (whole, hourglass, fast, *(replace(whole, detector=one) for one in codes)):
        model = CPU.place(first_model(arm.detector, 1, 0, None))
        batch = Batches(Crops(bars, arm.views), arm, 0, 1)[0]
        with NoLiterals():
            assert model(*batch)
    with NoLiterals(), pytest.raises(AssertionError, match="would wait"):
        batch[0][:, [0, 1]]


@needs_cuda
def test_a_step_never_waits_for_the_gpu(bars):
    hardware = Hardware.choose("cuda")
    for arm in own_detectors(bars)[:-1]:
        model = hardware.place(first_model(arm.detector, 1, 0, None))
        take_step = Stepper(model, make_optimiser(model, arm.schedule), hardware)
        first, second, _ = Batches(Crops(bars, arm.views), arm, 0, 1).loader(0, hardware)
        take_step(first, 1e-3)
        torch.cuda.set_sync_debug_mode("error")
        try:
            losses = take_step(second, 1e-3)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert all(loss.isfinite() for loss in losses.values())


@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=needs_cuda)]
)
def test_compiling_changes_no_loss_and_no_name(bars, device):
    hardware = replace(Hardware.choose(device), precision=torch.float32)
    if device == "cuda" and not Hardware.choose(device).can_compile:
        pytest.skip("needs a card that Triton supports")
    arm = recipe(bars, 3, pretrained=False)
    plain, compiled = (gradients(arm, bars, replace(hardware, compiles=c)) for c in (False, True))
    assert compiled.keys() == plain.keys()
    assert compiled["heatmap"].item() == pytest.approx(plain["heatmap"].item(), rel=1e-2)
