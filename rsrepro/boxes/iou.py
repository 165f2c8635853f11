"""Exact polygon IoU of quadrilaterals, convex or not."""

import numpy as np
import shapely

from rsrepro.boxes.corners import bounds, signed_areas, untangle

_PAIRS_AT_ONCE = 1024  # Keeps the temporaries in the processor's cache.


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, 4, 2), (N, 4, 2) → (N,): the IoU of each box with the one in the same row."""
    first, second = untangle(first.astype(float)), untangle(second.astype(float))
    signed_overlap = np.empty(len(first))
    for start in range(0, len(first), _PAIRS_AT_ONCE):
        rows = slice(start, start + _PAIRS_AT_ONCE)
        origin = first[rows, :1]  # Precision must not depend on the place in a large scene.
        signed_overlap[rows] = _signed_overlap(first[rows] - origin, second[rows] - origin)
    first_area, second_area = np.abs(signed_areas(first)), np.abs(signed_areas(second))
    overlap = np.minimum(np.abs(signed_overlap), np.minimum(first_area, second_area))
    return overlap / np.maximum(first_area + second_area - overlap, np.finfo(float).tiny)


def _signed_overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area shared by two polygons, up to its sign.

    A polygon is a signed sum of the regions under its edges, so an intersection is a signed sum,
    over pairs of edges, of ∫ min(y₁, y₂) dx. Write min(y₁, y₂) = (y₁ + y₂ − |y₁ − y₂|) / 2: on
    closed outlines the first two terms cancel, which leaves the area between each two edges.
    This is continuous in the corners, so shared edges and near copies need no special case.
    """
    left1, right1, y1, slope1, sense1 = (part[:, None] for part in _edges(first))
    left2, right2, y2, slope2, sense2 = (part[None, :] for part in _edges(second))
    left = np.maximum(left1, left2)
    width = np.maximum(np.minimum(right1, right2) - left, 0)
    gap_left = y1 - y2 + slope1 * (left - left1) - slope2 * (left - left2)
    gap_right = gap_left + (slope1 - slope2) * width
    gaps = np.abs(gap_left) + np.abs(gap_right)
    # Where the edges cross, the trapezium between them becomes two triangles.
    crossing = np.minimum(gap_left * gap_right, 0) / (gaps + np.finfo(float).tiny)
    return (sense1 * sense2 * width * (gaps / 2 + crossing)).sum(axis=(0, 1)) / 2


def _edges(corners: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each edge's left x, right x, y at the left, slope and direction, all of shape (4, N)."""
    x, y = np.ascontiguousarray(corners.transpose(2, 1, 0))
    next_x, next_y = np.roll(x, -1, axis=0), np.roll(y, -1, axis=0)
    run = next_x - x
    slope = (next_y - y) / np.where(run == 0, np.inf, run)
    left_y = np.where(run > 0, y, next_y)
    return np.minimum(x, next_x), np.maximum(x, next_x), left_y, slope, np.sign(run)


def envelopes(corners: np.ndarray, groups: np.ndarray, spacing: float) -> np.ndarray:
    """Horizontal boxes for a `shapely.STRtree`, with each group moved `spacing` from the last.

    One tree then finds the neighbours within every image or class at once.
    """
    xmin, ymin, xmax, ymax = bounds(corners).T
    return shapely.box(xmin + groups * spacing, ymin, xmax + groups * spacing, ymax)


def group_spacing(*corner_sets: np.ndarray) -> float:
    """A spacing for `envelopes` at which boxes of different groups cannot touch."""
    return 4 * max(float(np.abs(corners).max(initial=1)) for corners in corner_sets)
