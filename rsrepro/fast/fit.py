"""Training the fast recipe within a time, or for a number of steps."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rsrepro.data.crops import Crops
from rsrepro.data.dataset import Dataset
from rsrepro.data.readers.layouts import read_dataset
from rsrepro.data.splits import training_part
from rsrepro.errors import InputError, OutOfTimeError
from rsrepro.fast import trained
from rsrepro.fast.recipe import recipe
from rsrepro.models.weights import download, file_digest, first_model
from rsrepro.training import loop, provenance
from rsrepro.training.batches import Batches
from rsrepro.training.hardware import Hardware
from rsrepro.training.step import make_optimiser

DEFAULT_MINUTES = 5.0
MAX_MINUTES = 7 * 24 * 60
_MOST_STEPS_A_MINUTE = 15_000  # More than any device takes, so the clock ends the run.
_MOST_STEPS = 10**7
_SECONDS_TO_FINISH = 2.5  # The last step, saving, and Python's exit.


def train(
    data: Dataset | Path | str,
    out: Path | str,
    minutes: float | None = None,
    *,
    steps: int | None = None,
    from_scratch: bool = False,
    seed: int = 0,
    device: str = "auto",
    weights: Path | str | None = None,
    started: float | None = None,
) -> Path:
    """Train on a data set's training split, and return `out`, the folder for `load`.

    The call returns within `minutes` of `started`, a `time.time()` that is now by default. Give
    `steps` instead for a run that its seed repeats exactly. `weights` is a file of timm's ImageNet
    ResNet-18, which otherwise comes from the hub. The same call resumes an interrupted run.
    """
    started, out = started or time.time(), Path(out)
    if minutes is None and steps is None:
        minutes = DEFAULT_MINUTES
    _check(minutes, steps, from_scratch, seed, weights)
    hardware = Hardware.choose(device)
    deadline = started + 60 * minutes - _SECONDS_TO_FINISH if minutes else math.inf
    dataset = data if isinstance(data, Dataset) else read_dataset(Path(data))
    with _reading_within(minutes):
        dataset = training_part(dataset, deadline - 1)
    images, objects = len(dataset.split("train")), len(dataset.rectangles("train"))
    print(f"{dataset.name}: {images} training images with {objects} objects.", *dataset.notes)

    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{out}: another command is training here. Choose another.") from None
    with lock:
        if (out / trained.WEIGHTS).exists():
            raise InputError(f"{out} already holds a detector. Choose another --out, or delete it.")
        steps = steps or min(math.ceil((minutes or 0) * _MOST_STEPS_A_MINUTE), _MOST_STEPS)
        arm = recipe(dataset, steps, pretrained=not from_scratch, minutes=minutes)
        file = None if from_scratch else Path(weights or download(arm.detector.imagenet_weights))
        inputs = {
            "seed": seed,
            "minutes": minutes,
            "data": dataset.fingerprint,
            "weights": file and file_digest(file),
            "code": provenance.code_fingerprint(),
            "versions": provenance.versions(),
        }
        key = provenance.digest([inputs, provenance.describe(arm)])
        model = hardware.place(first_model(arm.detector, len(dataset.classes), seed, file))
        facts: dict[str, object] = {"commit": provenance.commit(), "hardware": hardware.describe()}

        with _reading_within(minutes):
            crops = Crops(dataset, arm.views, deadline - 1)
        if minutes:
            # Making the first optimiser imports much of PyTorch, which takes seconds.
            make_optimiser(model, arm.schedule)
            seconds = max(deadline - time.time(), 1e-3)
            arm = arm.with_schedule(seconds=seconds)
        path = out / f"checkpoint-{key}.safetensors"
        progress = loop.train(
            model, Batches(crops, arm, seed, len(dataset.classes)), hardware, path
        )
        facts |= {"steps": progress.step, "seconds": round(progress.seconds, 1)}
        trained.describe(out, arm, dataset, inputs | facts)
        path.replace(out / trained.WEIGHTS)
    return out


@contextmanager
def _reading_within(minutes: float | None) -> Iterator[None]:
    try:
        yield
    except OutOfTimeError:
        raise InputError(
            f"Starting and reading the images took all of the {minutes:g} minutes. Give more."
        ) from None


def _check(
    minutes: float | None, steps: int | None, from_scratch: bool, seed: int, weights: object
) -> None:
    if minutes is not None and steps is not None:
        raise InputError("Give minutes or steps, not both.")
    if minutes is not None and not 0 < minutes <= MAX_MINUTES:
        raise InputError(f"minutes is {minutes}. Give a number above 0, up to {MAX_MINUTES}.")
    if steps is not None and not 0 < steps <= _MOST_STEPS:
        raise InputError(f"steps is {steps}. Give a whole number from 1 to {_MOST_STEPS}.")
    if not 0 <= seed < 10**9:
        raise InputError(f"seed is {seed}. Give a whole number from 0, of up to nine digits.")
    if from_scratch and weights:
        raise InputError("Give weights or train from scratch, not both.")
