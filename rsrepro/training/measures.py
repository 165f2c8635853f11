"""What a run can record beyond its AP. An arm names these in `Testing.measures`.

Only YOLOv3 has "ease" and "anchors".
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from rsrepro.boxes.anchors import mean_best_iou
from rsrepro.boxes.corners import bounds, from_bounds
from rsrepro.boxes.detections import Detections
from rsrepro.boxes.nms import nms
from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.scenes import TileImage, scenes_of
from rsrepro.data.views import Views
from rsrepro.data.weather import WEATHERS
from rsrepro.losses.balance import log_ease
from rsrepro.metrics import angles
from rsrepro.metrics.coco import CocoScores
from rsrepro.metrics.kappa import Confusion, kappa
from rsrepro.metrics.matching import Matches, match
from rsrepro.metrics.scores import (
    THRESHOLDS,
    band_profile,
    bands,
    mean_ap,
    rounded,
    scene_weights,
)
from rsrepro.models.weights import first_model
from rsrepro.models.yolo import IGNORED, YOLODetector
from rsrepro.training import probes
from rsrepro.training.arm import Measure
from rsrepro.training.batches import Batches
from rsrepro.training.predict import Predictor
from rsrepro.training.record import Record

_STRENGTHS = (0.4, 0.6, 0.8)
_EASE_EDGES = (0, 0.1, 0.5, 0.9, 0.99, 1)
_EASE_BATCHES = 10
_SIDE_BINS = 32
_FULL_SIDE = 512
_SEAM_IOU = 0.5
COMMON = 100  # Training objects, from which a class counts as common.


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
        return np.vstack([np.ones(len(self.images)), scene_weights(self.images)])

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
            logits, has_object = model.taught(confidence, boxes, targets)
            samples = logits[logits != IGNORED], has_object[logits != IGNORED]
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


def _full_size(run: Tested) -> None:
    """The arm's network as its paper builds it, untrained, on one input of 512 px."""
    config, hardware = probes.at_full_size(run.batches.arm.detector), run.predictor.hardware
    model = hardware.place(first_model(config, len(run.dataset.classes), run.record.seed, None))
    scores = run.record.scores
    scores["full_size_parameters"] = probes.sizes(model)["parameters"]
    # What an untrained network would find says nothing, so no box passes.
    testing = replace(run.predictor.testing, min_score=1)
    whole = Predictor(model.for_testing(hardware.precision), Views(_FULL_SIDE), testing, hardware)
    scores["full_size_multiply_adds"] = probes.multiply_adds(whole)
    scores["full_size_ms"] = round(1000 * probes.seconds_an_image(whole, run.images[:1] * 2), 2)


def _coco(run: Tested) -> None:
    scores = CocoScores(run.images, run.found, run.dataset.classes)
    run.record.scores.update({f"coco/{k}": round(v, 4) for k, v in scores.figures().items()})
    run.keep("coco/ar_small", scores.small_recall(run.weights))


def _scenes(run: Tested) -> None:
    """Tiles' detections, merged, against every object of their scenes."""
    parts = defaultdict(list)
    for image, found in zip(run.images, run.found, strict=True):
        own = image.tile.own(found) if isinstance(image, TileImage) else found
        parts[image.scene if isinstance(image, TileImage) else image].append(own)
    merged = [nms(Detections.join(found), _SEAM_IOU) for found in parts.values()]
    on_scenes = replace(run, dataset=replace(run.dataset, splits={"test": list(parts)}))
    # A class may be in a scene and in none of its tiles.
    classes = list(dict.fromkeys(run.dataset.classes + on_scenes.dataset.classes))
    matches = match(list(parts), merged, classes, run.predictor.testing.difficult)
    for name, iou in THRESHOLDS.items():
        run.keep(f"{name}_scenes", mean_ap(list(matches.values()), iou, on_scenes.weights))


def _objects(run: Tested) -> None:
    """How many objects each class has, and how many a cap on boxes puts out of reach."""
    classes, most = run.dataset.classes, run.predictor.testing.most_boxes or np.inf
    train = Counter(name for i in scenes_of(run.dataset.split("train")) for name in i.classes)
    test = Counter(name for image in scenes_of(run.images) for name in image.classes)
    counts = {"train": [train[name] for name in classes], "test": [test[name] for name in classes]}
    run.record.curves["objects"] = {"x": list(classes), **counts}
    run.record.scores["out_of_reach"] = sum(max(len(i.classes) - most, 0) for i in run.images)
    matches = match(run.images, run.found, classes, run.predictor.testing.difficult)
    if common := [one for name, one in matches.items() if train[name] >= COMMON]:
        run.keep("ap50_common", mean_ap(common, 0.5, run.weights))


def _losses(run: Tested) -> None:
    curve = run.record.curves["loss"]
    total = np.sum([values for name, values in curve.items() if name != "x"], axis=0)
    curve["total"] = rounded(total, 4)
    last_tenth = total[-math.ceil(len(total) / 10) :]
    run.record.scores["last_loss"] = round(float(last_tenth.mean()), 4)
    run.record.scores["mean_loss"] = round(float(total.mean()), 4)


def _angles(run: Tested) -> None:
    errors = angles.AngleErrors.of(run.matches(run.found))
    middles = list(range(angles.BIN // 2, 180, angles.BIN))
    run.record.curves["angle_error"] = {"x": middles, "degrees": rounded(errors.by_angle())}
    run.keep("boundary_angle_error", errors.near_horizontal(run.weights))


def _enclosing(run: Tested) -> None:
    """The terms on which a detector of horizontal boxes can do well."""
    images = [replace(one, corners=from_bounds(bounds(one.corners))) for one in run.images]
    found = [replace(one, corners=from_bounds(bounds(one.corners))) for one in run.found]
    matches = match(images, found, run.dataset.classes, run.predictor.testing.difficult)
    run.keep("ap50_enclosing", mean_ap(list(matches.values()), 0.5, run.weights))


def _subsets(run: Tested) -> None:
    """Each split named test_<subset>, such as SSDD's inshore and offshore lists."""
    matches = run.matches(run.found)
    for split, images in run.dataset.splits.items():
        if split.startswith("test_"):
            listed = np.isin([one.name for one in run.images], [one.name for one in images])
            name = f"ap50_on/{split.removeprefix('test_')}"
            run.keep(name, mean_ap(matches, 0.5, run.weights * listed))


MEASURES: dict[Measure, Callable[[Tested], None]] = {
    "costs": _costs,
    "full_size": _full_size,
    "activations": _activations,
    "kappa": _kappa,
    "sizes": _sizes,
    "weather": _weather,
    "ease": _ease,
    "anchors": _anchors,
    "coco": _coco,
    "scenes": _scenes,
    "objects": _objects,
    "losses": _losses,
    "angles": _angles,
    "enclosing": _enclosing,
    "subsets": _subsets,
}
