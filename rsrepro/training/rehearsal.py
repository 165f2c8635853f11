"""Trying an arm before it trains: the memory that its batch needs, and the time of a step."""

import math
import time
from dataclasses import replace

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from rsrepro.data.crops import Crops
from rsrepro.data.dataset import Dataset
from rsrepro.models.detector import Detector
from rsrepro.models.weights import first_model
from rsrepro.training.arm import Arm
from rsrepro.training.batches import Batches
from rsrepro.training.hardware import Hardware
from rsrepro.training.step import Stepper, make_optimiser

_LEAST_PIECE = 2  # BatchNorm on a pooled map needs two inputs.
_PIXELS_THAT_FIT = 2**19  # A smaller batch is not worth measuring.
_BYTES_A_PARAMETER = 20  # Itself, its gradient, two moments, and a copy to share or to save.
_BEYOND_SAVED = 1.5  # The backward pass holds gradients of the saved maps, and work space.
_TIMED_STEPS, _TIMED_SECONDS = 3, 5


def passes_needed(arm: Arm, dataset: Dataset, hardware: Hardware) -> int:
    """In how many pieces each process must take its share of a batch, to fit its memory."""
    share = math.ceil(arm.schedule.batch / hardware.processes)
    if most_passes(arm, hardware) < 2 or arm.pixels_a_step < _PIXELS_THAT_FIT:
        return 1
    crowded = max(dataset.split("train"), key=lambda image: len(image.classes))
    crops = Crops(replace(dataset, splits={"train": [crowded]}), arm.views)
    batches = Batches(crops, arm, 0, len(dataset.classes))
    model = hardware.place(first_model(arm.detector, batches.classes, 0, None))
    saved: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    def bytes_saved(inputs: int) -> int:
        saved.clear()
        images, targets = batches.pieces(0, [0, inputs])[0]
        with saved_tensors_hooks(note, lambda tensor: tensor), hardware.autocast():
            model(images.to(hardware.device), hardware.send(targets))
        return sum(saved.values())

    # The difference leaves out the weights, which are saved too.
    an_input = _BEYOND_SAVED * (bytes_saved(_LEAST_PIECE + 1) - bytes_saved(_LEAST_PIECE))
    room = hardware.spare_bytes - _BYTES_A_PARAMETER * sum(p.numel() for p in model.parameters())
    return min(math.ceil(share / max(room // an_input, 1)), most_passes(arm, hardware))


def most_passes(arm: Arm, hardware: Hardware) -> int:
    return arm.schedule.batch // hardware.processes // _LEAST_PIECE


def seconds_a_step(model: Detector, batches: Batches, hardware: Hardware) -> float:
    """From a few steps on one piece of a batch, without compiling, after one to warm up."""
    schedule, alone = batches.arm.schedule, replace(hardware, processes=1, compiles=False)
    take_step = Stepper(model, make_optimiser(model, schedule), alone)
    piece = inputs = math.ceil(schedule.batch / hardware.pieces)
    if not hardware.on_gpu:  # A few large inputs keep a CPU busy, and more only take longer.
        fitting = _PIXELS_THAT_FIT * schedule.batch // batches.arm.pixels_a_step
        inputs = min(piece, max(fitting, _LEAST_PIECE))
    times = []
    end = time.perf_counter() + _TIMED_SECONDS
    for step in range(1 + _TIMED_STEPS):
        started = time.perf_counter()
        pieces = batches.pieces(step, [0, inputs])
        made = time.perf_counter()
        take_step(pieces, schedule.rate(0))
        torch.get_device_module(hardware.device).synchronize()
        making, stepping = made - started, time.perf_counter() - made
        loaders = hardware.loaders
        times.append(max(making / loaders, stepping) if loaders else making + stepping)
        if step and time.perf_counter() > end:
            break
    return hardware.passes * min(times) * piece / inputs
