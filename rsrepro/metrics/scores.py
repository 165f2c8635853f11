"""Everything that a run's record keeps of its test scores. All values are percentages."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from rsrepro.boxes.corners import to_rectangles
from rsrepro.data.dataset import LabelledImage
from rsrepro.data.tiled_scenes import scene_indices
from rsrepro.metrics.ap import curve
from rsrepro.metrics.matching import Matches

RESAMPLES = 400
THRESHOLDS = {"ap50": 0.5, "ap75": 0.75}
_ASPECT_EDGES = (1, 2, 3, 4, 6, 8, np.inf)


def resample_weights(images: int, count: int = RESAMPLES) -> np.ndarray:
    """(count, images): how often each bootstrap resample draws each image, for every run."""
    # Unlike Generator, RandomState promises the same stream in every NumPy version.
    return np.random.RandomState(0).multinomial(images, np.full(images, 1 / images), size=count)


def scene_weights(images: Sequence[LabelledImage]) -> np.ndarray:
    """As `resample_weights`, but the tiles of a scene are drawn together, for they are alike."""
    scenes = scene_indices(images)
    return resample_weights(scenes.max() + 1)[:, scenes]


def named_scores(
    matches: dict[str, Matches], weights: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Mean APs by name, and `<name>/<class>` where there are several classes; each is (R,)."""
    scores = {}
    for name, threshold in THRESHOLDS.items():
        curves = {label: curve(one, threshold, weights) for label, one in matches.items()}
        for metric, by_class in {
            name: {label: one.all_point() for label, one in curves.items()},
            f"{name}_voc07": {label: one.voc07() for label, one in curves.items()},
        }.items():
            scores[metric] = _class_mean(by_class.values())
            if len(by_class) > 1:
                scores |= {f"{metric}/{label}": 100 * ap for label, ap in by_class.items()}
    return scores


def profiles(matches: dict[str, Matches]) -> dict[str, dict[str, Any]]:
    """The curves behind the report's figures, each with `x` and a list for AP50 and AP75."""
    recalls, ious = np.linspace(0, 1, 51), np.linspace(0.3, 0.95, 14)
    classes = list(matches.values())

    def precision(threshold: float) -> np.ndarray:
        return _class_mean(curve(one, threshold).precision_at(recalls)[0] for one in classes)

    return {
        "precision_recall": {"x": rounded(100 * recalls)}
        | {name: rounded(precision(iou)) for name, iou in THRESHOLDS.items()},
        "ap_by_iou": {"x": rounded(ious), "ap": rounded(mean_ap(classes, iou)[0] for iou in ious)},
        "ap_by_aspect": band_profile(bands(classes, _ASPECT_EDGES, _aspects)),
    }


def mean_ap(classes: list[Matches], iou: float, weights: np.ndarray | None = None) -> np.ndarray:
    """(R,): all-point, over the classes that have objects."""
    return _class_mean(curve(one, iou, weights).all_point() for one in classes)


def bands(
    classes: list[Matches], edges: Sequence[float], of_sides: Callable[[np.ndarray], np.ndarray]
) -> dict[str, list[Matches]]:
    """The matches between each two `edges` of some function of boxes' (N, 2) lengths and widths."""
    values = [
        [of_sides(to_rectangles(corners)[:, 2:4]) for corners in (one.corners, one.true_corners)]
        for one in classes
    ]
    return {
        f"{low:g}–{high:g}" if high < np.inf else f"{low:g}+": [
            one.within((low <= found) & (found < high), (low <= true) & (true < high))
            for one, (found, true) in zip(classes, values, strict=True)
        ]
        for low, high in pairwise(edges)
    }


def band_profile(banded: dict[str, list[Matches]]) -> dict[str, list[Any]]:
    objects = [int(sum(one.true_counted.sum() for one in band)) for band in banded.values()]
    counts: dict[str, list[Any]] = {"x": list(banded), "objects": objects}
    return counts | {
        name: rounded(mean_ap(band, iou)[0] for band in banded.values())
        for name, iou in THRESHOLDS.items()
    }


def rounded(values: Iterable[float], decimals: int = 2) -> list[float | None]:
    """Short numbers for JSON, with None for NaN."""
    return [None if np.isnan(value) else round(float(value), decimals) for value in values]


def _aspects(sides: np.ndarray) -> np.ndarray:
    length, width = sides.T
    return np.maximum(length / np.maximum(width, 1e-9), 1)


def _class_mean(values: Iterable[np.ndarray]) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # No class: NaN.
        return 100 * np.nanmean(list(values), axis=0)
