"""What a run can record beyond its AP. An arm names these in `Testing.measures`.

Only YOLOv3 has "ease" and "anchors".
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from rsrepro.boxes.anchors import mean_best_iou
from rsrepro.boxes.detections import Detections
from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.weather import WEATHERS
from rsrepro.losses.balance import log_ease
from rsrepro.metrics.kappa import Confusion, kappa
from rsrepro.metrics.matching import Matches, match
from rsrepro.metrics.scores import (
    THRESHOLDS,
    band_profile,
    bands,
    mean_ap,
    resample_weights,
    rounded,
)
from rsrepro.models.yolo import YOLODetector
from rsrepro.training import probes
from rsrepro.training.arm import Measure
from rsrepro.training.loop import Batches
from rsrepro.training.predict import Predictor
from rsrepro.training.record import Record

_STRENGTHS = (0.4, 0.6, 0.8)
_EASE_EDGES = (0, 0.1, 0.5, 0.9, 0.99, 1)
_EASE_BATCHES = 10
_SIDE_BINS = 32


@dataclass(frozen=True)
class Tested:
    """A trained run, and what it `found` in the test images. Each measure adds to `record`."""

    record: Record
    dataset: Dataset
    batches: Batches
    predictor: Predictor
    found: list[Detections]

    @property
    def images(self) -> list[LabelledImage]:
        return self.dataset.split("test")

    @cached_property
    def weights(self) -> np.ndarray:
        """How often each image counts: first once, and then as in each resample."""
        return np.vstack([np.ones(len(self.images)), resample_weights(len(self.images))])

    def matches(self, found: Iterable[Detections]) -> list[Matches]:
        difficult = self.predictor.testing.difficult
        return list(match(self.images, list(found), self.dataset.classes, difficult).values())

    def keep(self, name: str, by_weights: np.ndarray) -> None:
        score, *resampled = rounded(by_weights, 4)
        if score is not None:
            self.record.scores[name], self.record.resamples[name] = score, resampled


def _costs(run: Tested) -> None:
    seconds = probes.seconds_an_image(run.predictor, run.images)
    run.record.seconds["image"] = round(seconds, 5)
    run.record.scores["fps"] = round(1 / seconds, 4)
    run.record.scores["multiply_adds"] = probes.multiply_adds(run.predictor)


def _activations(run: Tested) -> None:
    with probes.watching_betas(run.predictor.model) as run.record.curves["beta"]:
        totals = [
            probes.totals_on_and_off(
                probes.activation(run.predictor, image.pixels()),
                image.corners + run.dataset.label_offset,
            )
            for image in run.images
        ]
    run.keep("on_to_off", probes.on_to_off(np.array(totals), run.weights))


def _kappa(run: Tested) -> None:
    classes, difficult = run.dataset.classes, run.predictor.testing.difficult
    least_scores = np.linspace(0.05, 0.95, 19)
    by_score = run.record.curves["kappa_by_score"] = {"x": rounded(least_scores)}
    counts = run.record.curves["confusion"] = {"x": [*classes, "background"]}
    for metric, iou in THRESHOLDS.items():
        name = metric.replace("ap", "kappa")
        confusion = Confusion.of(run.images, run.found, classes, difficult, iou)
        by_image = confusion.matrices()
        run.keep(name, kappa(np.tensordot(run.weights, by_image, axes=1)))
        counts[name] = by_image.sum(axis=0).tolist()
        matrices = np.array([confusion.matrices(least).sum(axis=0) for least in least_scores])
        by_score[name] = rounded(kappa(matrices), 4)


def _sizes(run: Tested) -> None:
    """The test objects in thirds, by the square root of their area."""
    thirds = np.quantile(
        np.sqrt(run.dataset.rectangles("test")[:, 2:4].prod(axis=1)), [1 / 3, 2 / 3]
    )
    edges = np.unique([0, *np.ceil(thirds), np.inf]).tolist()
    banded = bands(run.matches(run.found), edges, lambda sides: np.sqrt(sides.prod(axis=1)))
    run.record.curves["ap_by_size"] = band_profile(banded)
    run.keep("ap50_small", mean_ap(next(iter(banded.values())), 0.5, run.weights))


def _weather(run: Tested) -> None:
    """Every arm and seed gets the same fog and shadow on an image."""
    curve = run.record.curves["weather"] = {"x": [0, *_STRENGTHS]}
    for name, weather in WEATHERS.items():
        graded = []
        for strength in _STRENGTHS:
            spoilt = (
                weather(image.pixels(), strength, np.random.default_rng(index))
                for index, image in enumerate(run.images)
            )
            graded.append(mean_ap(run.matches(run.predictor.many(spoilt)), 0.5, run.weights))
        curve[name] = rounded([run.record.scores["ap50"], *(ap[0] for ap in graded)])
        run.keep(f"ap50_{name}", np.mean(graded, axis=0))


def _ease(run: Tested) -> None:
    """How the confidence samples and their loss divide by θ, on the last training batches."""
    model, hardware = run.predictor.model, run.predictor.hardware
    if not isinstance(model, YOLODetector):
        return
    ease, losses = [], []
    for step in range(run.batches.arm.schedule.steps)[-_EASE_BATCHES:]:
        images, targets = run.batches[step]
        with torch.inference_mode(), hardware.autocast():
            _, boxes, confidence, _ = model.predictions(images.to(hardware.device))
            targets = {name: value.to(hardware.device) for name, value in targets.items()}
            samples = model.taught(confidence, boxes, targets)
            ease += log_ease(*samples).exp().tolist()
            losses += model.config.entropy(*samples).tolist()
    curve = run.record.curves["ease"] = {"x": list(_EASE_EDGES[1:])}
    for name, weights in [("samples", None), ("loss", losses)]:
        totals = np.histogram(ease, _EASE_EDGES, weights=weights)[0]
        curve[name] = rounded(100 * totals / totals.sum(), 4)


def _anchors(run: Tested) -> None:
    if isinstance(model := run.predictor.model, YOLODetector):
        sides = run.predictor.views.sides_seen(run.dataset.split("train"))
        run.record.scores["anchor_iou"] = round(mean_best_iou(sides, model.config.anchors), 4)
        edges = np.linspace(0, np.ceil(sides.max()), _SIDE_BINS + 1)
        counts = np.histogram2d(sides[:, 1], sides[:, 0], edges)[0].astype(int)
        run.record.curves["box_sides"] = {"x": rounded(edges), "by_height": counts.tolist()}


MEASURES: dict[Measure, Callable[[Tested], None]] = {
    "costs": _costs,
    "activations": _activations,
    "kappa": _kappa,
    "sizes": _sizes,
    "weather": _weather,
    "ease": _ease,
    "anchors": _anchors,
}
