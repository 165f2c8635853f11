"""Measures of what a run finds in the test images."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from rsrepro.boxes.corners import bounds, from_bounds
from rsrepro.boxes.detections import Detections
from rsrepro.boxes.nms import nms
from rsrepro.data.tiled_scenes import TileImage, scenes_of
from rsrepro.data.weather import WEATHERS
from rsrepro.metrics import angles
from rsrepro.metrics.coco import CocoScores
from rsrepro.metrics.kappa import Confusion, kappa
from rsrepro.metrics.matching import match
from rsrepro.metrics.scores import THRESHOLDS, band_profile, bands, mean_ap, rounded
from rsrepro.training.measures.tested import Tested

_STRENGTHS = (0.4, 0.6, 0.8)
_SEAM_IOU = 0.5
COMMON = 100  # Training objects, from which a class counts as common.


def kappas(run: Tested) -> None:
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


def sizes(run: Tested) -> None:
    """The test objects in thirds, by the square root of their area."""
    thirds = np.quantile(
        np.sqrt(run.dataset.rectangles("test")[:, 2:4].prod(axis=1)), [1 / 3, 2 / 3]
    )
    edges = np.unique([0, *np.ceil(thirds), np.inf]).tolist()
    banded = bands(run.matches(run.found), edges, lambda sides: np.sqrt(sides.prod(axis=1)))
    run.record.curves["ap_by_size"] = band_profile(banded)
    run.keep("ap50_small", mean_ap(next(iter(banded.values())), 0.5, run.weights))


def weather(run: Tested) -> None:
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


def coco(run: Tested) -> None:
    scores = CocoScores(run.images, run.found, run.dataset.classes)
    run.record.scores.update({f"coco/{k}": round(v, 4) for k, v in scores.figures().items()})
    run.keep("coco/ar_small", scores.small_recall(run.weights))


def scenes(run: Tested) -> None:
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


def objects(run: Tested) -> None:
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


def angle_errors(run: Tested) -> None:
    errors = angles.AngleErrors.of(run.matches(run.found))
    middles = list(range(angles.BIN // 2, 180, angles.BIN))
    run.record.curves["angle_error"] = {"x": middles, "degrees": rounded(errors.by_angle())}
    run.keep("boundary_angle_error", errors.near_horizontal(run.weights))


def enclosing(run: Tested) -> None:
    """The terms on which a detector of horizontal boxes can do well."""
    images = [replace(one, corners=from_bounds(bounds(one.corners))) for one in run.images]
    found = [replace(one, corners=from_bounds(bounds(one.corners))) for one in run.found]
    matches = match(images, found, run.dataset.classes, run.predictor.testing.difficult)
    run.keep("ap50_enclosing", mean_ap(list(matches.values()), 0.5, run.weights))


def subsets(run: Tested) -> None:
    """Each split named test_<subset>, such as SSDD's inshore and offshore lists."""
    matches = run.matches(run.found)
    for split, images in run.dataset.splits.items():
        if split.startswith("test_"):
            listed = np.isin([one.name for one in run.images], [one.name for one in images])
            name = f"ap50_on/{split.removeprefix('test_')}"
            run.keep(name, mean_ap(matches, 0.5, run.weights * listed))
