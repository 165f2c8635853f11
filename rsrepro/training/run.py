"""One arm and one seed: train it, test it and record it, unless that is already done."""

import math
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from rsrepro.data.crops import Crops
from rsrepro.data.dataset import Dataset
from rsrepro.data.views import Views
from rsrepro.errors import InputError, OutOfTimeError, RunFailedError
from rsrepro.metrics.matching import match
from rsrepro.metrics.scores import named_scores, profiles, rounded, scene_weights
from rsrepro.models import weights
from rsrepro.models.detector import Detector
from rsrepro.training import checkpoint, parallel, probes, provenance, rehearsal
from rsrepro.training.arm import Arm
from rsrepro.training.batches import Batches
from rsrepro.training.checkpoint import Progress
from rsrepro.training.hardware import Hardware
from rsrepro.training.loop import train
from rsrepro.training.measures import MEASURES, Tested
from rsrepro.training.predict import Predictor
from rsrepro.training.record import Record

_CURVE_POINTS = 50
_PIXELS_TO_COMPILE = 10**10  # For a run that sees fewer, compiling takes longer than it saves.


@dataclass(frozen=True)
class Run:
    """A run's folder is named by a digest of all its inputs, so it can never be stale."""

    arm: Arm
    seed: int
    weights_file: Path | None
    weights: str | None
    code: str
    folder: Path

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    @property
    def record(self) -> Path:
        return self.folder / "record.json"

    @property
    def is_finished(self) -> bool:
        return self.record.exists() and self.checkpoint.exists()

    @property
    def title(self) -> str:
        return f"{self.arm.name}, seed {self.seed}"


@dataclass
class Runner:
    """Makes the runs of one data set under `folder`.

    Pretrained arms start from `weights_file`, or without it from the hub. Every run cuts its
    batches as finely as the largest of `arms` must, so that BatchNorm treats them all alike.
    """

    dataset: Dataset
    folder: Path
    hardware: Hardware
    weights_file: Path | None = None
    deadline: float = math.inf
    arms: Sequence[Arm] = ()
    _crops: dict[Views, Crops] = field(default_factory=dict, init=False, repr=False)
    _passes: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def plan(self, arm: Arm, seed: int) -> Run:
        code, source, content = provenance.code_fingerprint(), None, None
        if provenance.has_outside_code(arm):
            print(f"{arm.name}: edits to code outside rsrepro cannot be seen, so it trains afresh")
            code = f"outside-{uuid.uuid4().hex[:8]}"
        if arm.pretrained:
            source = self.weights_file or weights.download(arm.detector.imagenet_weights)
            content = weights.file_digest(source)
        inputs = [provenance.describe(arm), self.dataset.fingerprint, content, code]
        key = provenance.digest([*inputs, provenance.versions()])
        return Run(arm, seed, source, content, code, self.folder / f"{arm.name}-seed{seed}-{key}")

    def complete(self, run: Run) -> Record:
        with self._locked(run):
            if run.is_finished:
                print(f"{run.title}: reusing the finished run", flush=True)
                return Record.load(run.record)
            if time.time() > self.deadline:
                raise OutOfTimeError
            for leftover in run.folder.glob(".*"):  # From a write that was killed.
                leftover.unlink()
            commit = provenance.commit()
            self._within_memory(self._train, run)
            self._test(run, commit).save(run.record)
        return Record.load(run.record)

    def rehearse(self, runs: Sequence[Run]) -> dict[str, tuple[float, int, int]]:
        """Read the images and the weights, and take a few steps of each arm.

        Returns each arm's seconds a step, its bytes of weights, and the pieces of its batch.
        """
        firsts = {run.arm.name: run for run in reversed(runs)}  # The first run's crops are kept.
        return {name: self._within_memory(self._rehearse, run) for name, run in firsts.items()}

    def predictor(self, run: Run) -> Predictor:
        """A finished run's."""
        model = self._first_model(run)
        checkpoint.load(run.checkpoint, model)
        return self._predictor(model, run.arm)

    def _predictor(self, model: Detector, arm: Arm) -> Predictor:
        model = model.for_testing(self.hardware.precision)
        return Predictor(model, arm.views, arm.testing, self.hardware, self.dataset.label_offset)

    def _fitted(self, arm: Arm) -> Hardware:
        """The hardware, with the batch cut to fit it."""
        hardware, batch = self.hardware, arm.schedule.batch
        too_small = not rehearsal.most_passes(arm, hardware)
        if hardware.processes > 1 and (too_small or arm.schedule.seconds):
            raise InputError(
                f"{arm.name}: GPUs share a run only with two inputs each, and a schedule in steps. "
                f"Its batch is {batch}. Give fewer GPUS, and CLUSTER=local to use the rest."
            )
        alike = [arm, *(one for one in self.arms if one.schedule.batch == batch)]
        passes = max(hardware.passes, *map(self._passes_needed, alike))
        is_long = arm.pixels_a_step * arm.schedule.steps >= _PIXELS_TO_COMPILE
        compiles = is_long and hardware.can_compile
        return replace(hardware, passes=passes, compiles=compiles)

    def _passes_needed(self, arm: Arm) -> int:
        key = provenance.digest(provenance.describe(arm))
        if key not in self._passes:
            self._passes[key] = rehearsal.passes_needed(arm, self.dataset, self.hardware)
        return self._passes[key]

    def _within_memory[Result](
        self, attempt: Callable[[Run, Hardware], Result], run: Run
    ) -> Result:
        """Try again in smaller pieces, since a card that others use holds less than it should."""
        hardware = self._fitted(run.arm)
        most_passes = rehearsal.most_passes(run.arm, hardware)
        while True:
            try:
                return attempt(run, hardware)
            except torch.OutOfMemoryError:
                if hardware.passes >= most_passes:
                    raise RunFailedError(
                        f"{run.title}: even its smallest pieces do not fit the GPU's memory. "
                        "Stop other programs on it, or use a larger one."
                    ) from None
                hardware = replace(hardware, passes=min(2 * hardware.passes, most_passes))
                print(f"{run.title}: out of memory, so going on in {hardware.pieces} pieces")

    def _rehearse(self, run: Run, hardware: Hardware) -> tuple[float, int, int]:
        model = self._first_model(run)
        seconds = rehearsal.seconds_a_step(model, self._batches(run), hardware)
        return seconds, sum(one.nbytes for one in model.state_dict().values()), hardware.pieces

    def _train(self, run: Run, hardware: Hardware) -> None:
        if hardware.processes > 1 and not torch.distributed.is_initialized():
            torch.cuda.empty_cache()
            parallel.together(partial(replace(self)._train, run, hardware), hardware)
        else:
            model, batches = self._first_model(run), self._batches(run)
            train(model, batches, hardware, run.checkpoint, self.deadline)

    @contextmanager
    def _locked(self, run: Run) -> Iterator[None]:
        run.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(run.folder / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print(f"{run.title}: waiting for another command that is on this run", flush=True)
            patience = -1 if self.deadline == math.inf else max(self.deadline - time.time(), 0)
            try:
                lock.acquire(timeout=patience)
            except Timeout:
                raise OutOfTimeError from None
        try:
            yield
        finally:
            lock.release()

    def _first_model(self, run: Run) -> Detector:
        classes = len(self.dataset.classes)
        model = weights.first_model(run.arm.detector, classes, run.seed, run.weights_file)
        if self.dataset.colours:
            model.normalise_by(*self.dataset.colours)
        return self.hardware.place(model)

    def _batches(self, run: Run) -> Batches:
        arm = run.arm
        if arm.views not in self._crops:
            self._crops.clear()
            for image in self.dataset.split("test"):
                image.pixels()  # A broken test image should stop the run now, not after training.
            self._crops[arm.views] = Crops(self.dataset, arm.views)
        return Batches(self._crops[arm.views], arm, run.seed, len(self.dataset.classes))

    def _test(self, run: Run, commit: str | None) -> Record:
        """In this process alone, however many trained, so that each image counts once."""
        model = self._first_model(run)
        progress = checkpoint.load(run.checkpoint, model)
        images, started = self.dataset.split("test"), time.perf_counter()
        sizes, predictor = probes.sizes(model), self._predictor(model, run.arm)
        found = list(predictor.many(image.pixels() for image in images))
        test_seconds = time.perf_counter() - started
        matches = match(images, found, self.dataset.classes, run.arm.testing.difficult)
        scores = {name: round(value.item(), 4) for name, value in named_scores(matches).items()}
        resamples = named_scores(matches, scene_weights(images))
        record = Record(
            arm=run.arm.name,
            seed=run.seed,
            config=provenance.describe(run.arm),
            data=_data_facts(self.dataset) | {"scored_classes": list(matches)},
            weights=run.weights,
            code=run.code,
            commit=commit,
            versions=provenance.versions(),
            hardware=self.hardware.describe()
            | {"processes": self.hardware.processes, "batch_pieces": progress.pieces},
            finished=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds={"train": round(progress.seconds, 1), "test": round(test_seconds, 1)},
            scores=scores | sizes,
            resamples={name: rounded(values) for name, values in resamples.items()},
            curves={"loss": _loss_curves(progress), **profiles(matches)},
            context={},
        )
        for name in run.arm.testing.measures:
            MEASURES[name](Tested(record, self.dataset, self._batches(run), predictor, found))
        return record


def _data_facts(dataset: Dataset) -> dict[str, Any]:
    splits = ("train", "test")
    return {
        "name": dataset.name,
        "fingerprint": dataset.fingerprint,
        "whole": dataset.whole,
        "generated": dataset.generated,
        "classes": dataset.classes,
        "images": {split: len(dataset.split(split)) for split in splits},
        "objects": {split: len(dataset.rectangles(split)) for split in splits},
        "notes": dataset.notes,
    }


def _loss_curves(progress: Progress) -> dict[str, list[Any]]:
    """Each loss, averaged over the steps up to each `x`."""
    spans = np.array_split(np.arange(progress.step), min(_CURVE_POINTS, progress.step))
    losses = {name: values.cpu().numpy() for name, values in progress.losses.items()}
    means = {name: rounded((v[span].mean() for span in spans), 4) for name, v in losses.items()}
    return {"x": [int(span[-1]) + 1 for span in spans], **means}
