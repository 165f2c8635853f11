"""Everything that a run's record keeps of its test scores. All values are percentages."""

import warnings
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from rsrepro.boxes.corners import to_rectangles
from rsrepro.metrics.ap import curve
from rsrepro.metrics.matching import Matches

RESAMPLES = 400
THRESHOLDS = {"ap50": 0.5, "ap75": 0.75}
_ASPECT_EDGES = (1, 2, 3, 4, 6, 8, np.inf)


def resample_weights(images: int, count: int = RESAMPLES) -> np.ndarray:
    """(count, images): how often each bootstrap resample draws each image, for every run."""
    # Unlike Generator, RandomState promises the same stream in every NumPy version.
    return np.random.RandomState(0).multinomial(images, np.full(images, 1 / images), size=count)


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
    aspects = [(_aspects(one.corners), _aspects(one.true_corners)) for one in classes]
    bands = {
        f"{low}–{high}" if high < np.inf else f"{low}+": [
            one.within((low <= found) & (found < high), (low <= true) & (true < high))
            for one, (found, true) in zip(classes, aspects, strict=True)
        ]
        for low, high in pairwise(_ASPECT_EDGES)
    }

    def mean_ap(parts: list[Matches], threshold: float) -> float:
        return _class_mean(curve(one, threshold).all_point() for one in parts)[0]

    def precision(threshold: float) -> np.ndarray:
        return _class_mean(curve(one, threshold).precision_at(recalls)[0] for one in classes)

    return {
        "precision_recall": {"x": rounded(100 * recalls)}
        | {name: rounded(precision(iou)) for name, iou in THRESHOLDS.items()},
        "ap_by_iou": {"x": rounded(ious), "ap": rounded(mean_ap(classes, iou) for iou in ious)},
        "ap_by_aspect": {
            "x": list(bands),
            "objects": [int(sum(m.true_counted.sum() for m in band)) for band in bands.values()],
        }
        | {
            name: rounded(mean_ap(band, iou) for band in bands.values())
            for name, iou in THRESHOLDS.items()
        },
    }


def rounded(values: Iterable[float], decimals: int = 2) -> list[float | None]:
    """Short numbers for JSON, with None for NaN."""
    return [None if np.isnan(value) else round(float(value), decimals) for value in values]


def _aspects(corners: np.ndarray) -> np.ndarray:
    length, width = to_rectangles(corners)[:, 2:4].T
    return np.maximum(length / np.maximum(width, 1e-9), 1)


def _class_mean(values: Iterable[np.ndarray]) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # No class: NaN.
        return 100 * np.nanmean(list(values), axis=0)
