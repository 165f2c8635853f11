"""One arm and one seed: train it, test it and record it, unless that is already done."""

import math
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from rsrepro.data.crops import Crops
from rsrepro.data.dataset import Dataset
from rsrepro.data.views import Views
from rsrepro.errors import OutOfTimeError
from rsrepro.metrics.matching import match
from rsrepro.metrics.scores import named_scores, profiles, rounded, scene_weights
from rsrepro.models import weights
from rsrepro.models.detector import Detector
from rsrepro.training import checkpoint, probes, provenance
from rsrepro.training.arm import Arm
from rsrepro.training.checkpoint import Progress
from rsrepro.training.hardware import Hardware
from rsrepro.training.loop import Batches, train
from rsrepro.training.measures import MEASURES, Tested
from rsrepro.training.predict import Predictor
from rsrepro.training.record import Record

_CURVE_POINTS = 50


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


@dataclass
class Runner:
    """Makes the runs of one data set under `folder`.

    Pretrained arms start from `weights_file`, or without it from the hub.
    """

    dataset: Dataset
    folder: Path
    hardware: Hardware
    weights_file: Path | None = None
    deadline: float = math.inf
    _crops: dict[Views, Crops] = field(default_factory=dict, repr=False)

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
        title, path = f"{run.arm.name}, seed {run.seed}", run.folder / "record.json"
        with self._locked(run, title):
            if path.exists() and run.checkpoint.exists():
                print(f"{title}: reusing the finished run", flush=True)
                return Record.load(path)
            if time.time() > self.deadline:
                raise OutOfTimeError
            for leftover in run.folder.glob(".*"):  # From a write that was killed.
                leftover.unlink()
            commit, model = provenance.commit(), self._first_model(run)
            batches = Batches(
                self._crops_for(run.arm), run.arm, run.seed, len(self.dataset.classes)
            )
            progress = train(model, batches, self.hardware, run.checkpoint, self.deadline)
            self._test(run, model, batches, progress, commit).save(path)
            record = Record.load(path)
        print(f"{title}: AP50 {record.scores['ap50']:.2f}, AP75 {record.scores['ap75']:.2f}")
        return record

    def predictor(self, run: Run) -> Predictor:
        """A finished run's."""
        model = self._first_model(run)
        checkpoint.load(run.checkpoint, model)
        return self._predictor(model, run.arm)

    def _predictor(self, model: Detector, arm: Arm) -> Predictor:
        model = model.for_testing(self.hardware.precision)
        return Predictor(model, arm.views, arm.testing, self.hardware, self.dataset.label_offset)

    @contextmanager
    def _locked(self, run: Run, title: str) -> Iterator[None]:
        run.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(run.folder / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print(f"{title}: waiting for another command that is on this run", flush=True)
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

    def _crops_for(self, arm: Arm) -> Crops:
        if arm.views not in self._crops:
            self._crops.clear()
            for image in self.dataset.split("test"):
                image.pixels()  # A broken test image should stop the run now, not after training.
            self._crops[arm.views] = Crops(self.dataset, arm.views)
        return self._crops[arm.views]

    def _test(
        self, run: Run, model: Detector, batches: Batches, progress: Progress, commit: str | None
    ) -> Record:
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
            hardware=self.hardware.describe(),
            finished=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds={"train": round(progress.seconds, 1), "test": round(test_seconds, 1)},
            scores=scores | sizes,
            resamples={name: rounded(values) for name, values in resamples.items()},
            curves={"loss": _loss_curves(progress), **profiles(matches)},
            context={},
        )
        for name in run.arm.testing.measures:
            MEASURES[name](Tested(record, self.dataset, batches, predictor, found))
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
