"""Anchors by k-means under the distance 1 − IoU (Redmon and Farhadi, 2017), plain or weighted."""

import numpy as np

from rsrepro.errors import InputError

Anchors = tuple[tuple[float, float], ...]
_STARTS = 8
_MOST_ROUNDS = 100  # A mean does not minimise this distance, so the rounds need not settle.


def shape_iou(sides: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(N, 2), (K, 2) widths and heights → (N, K): the IoU of boxes that share their centre."""
    pairs = zip(sides.T, anchors.T, strict=True)
    widths, heights = (np.minimum.outer(own, theirs) for own, theirs in pairs)
    overlap = widths * heights
    return overlap / (sides.prod(axis=1)[:, None] + anchors.prod(axis=1) - overlap)


def mean_best_iou(sides: np.ndarray, anchors: np.ndarray | Anchors) -> float:
    return float(shape_iou(sides, np.array(anchors)).max(axis=1).mean())


def fit_anchors(sides: np.ndarray, count: int, weighted: bool = False, seed: int = 0) -> Anchors:
    """`count` widths and heights, by rising area: the best of some starts that both forms share."""
    if not len(sides):
        raise InputError("Anchors need some training boxes. Label some.")
    rng = np.random.default_rng(seed)
    starts = [_spread_out(sides, count, rng) for _ in range(_STARTS)]
    fits = [settle(sides, start, weighted) for start in starts]
    best = max(fits, key=lambda anchors: mean_best_iou(sides, anchors))
    return tuple((float(f"{w:.4g}"), float(f"{h:.4g}")) for w, h in sorted(best, key=np.prod))


def settle(sides: np.ndarray, centres: np.ndarray, weighted: bool) -> np.ndarray:
    """Move each centre to the mean of its boxes until none moves. One with no boxes stays put.

    SK-YOLOv3 (section 3.3) weights a box the more the nearer it is, and by 0 beyond the mean
    distance. Its formula is lost. We reconstruct it as max(0, 1 − d / its cluster's mean d).
    """
    count = len(centres)
    for _ in range(_MOST_ROUNDS):
        distances = 1 - shape_iou(sides, centres)
        cluster, distance = distances.argmin(axis=1), distances.min(axis=1)
        weights = np.ones(len(sides))
        if weighted:
            mean = np.bincount(cluster, distance)[cluster] / np.bincount(cluster)[cluster]
            weights = np.maximum(1 - distance / np.maximum(mean, 1e-12), 0)
        totals = np.bincount(cluster, weights, count)[:, None]
        sums = np.column_stack([np.bincount(cluster, weights * side, count) for side in sides.T])
        moved = np.divide(sums, totals, out=centres.astype(float), where=totals > 0)
        if np.allclose(moved, centres, rtol=1e-4):
            break
        centres = moved
    return moved


def _spread_out(sides: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++ (Arthur and Vassilvitskii, 2007). With too few shapes, some centres repeat."""
    chosen, distance = [], np.ones(len(sides))
    for _ in range(count):
        odds = distance**2 + 1e-12
        chosen.append(rng.choice(sides, p=odds / odds.sum()))
        likeness = shape_iou(sides, chosen[-1][None])[:, 0]
        distance = np.minimum(distance, 1 - likeness)
    return np.array(chosen)
