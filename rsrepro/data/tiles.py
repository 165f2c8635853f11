"""Cutting an image into inputs of the trained size, and merging what is found in them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rsrepro.boxes.detections import Detections

# Two tiles see an object on their seam slightly differently. Without this slack, in pixels, each
# could place it on the other's side, and both would drop it.
_SEAM_SLACK = 4


@dataclass(frozen=True, eq=False)
class Tile:
    """A square at `origin`, which answers for box centres from `low` to `high`; all are (x, y)."""

    origin: np.ndarray
    size: int
    low: np.ndarray
    high: np.ndarray

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        """(size, size, 3), black beyond the image as training crops are."""
        x, y = self.origin
        part = pixels[y : y + self.size, x : x + self.size]
        square = np.zeros((self.size, self.size, 3), dtype=pixels.dtype)
        square[: part.shape[0], : part.shape[1]] = part
        return square

    def own(self, found: Detections) -> Detections:
        """The tile's share of its detections, in the image's frame."""
        found = replace(found, corners=found.corners + self.origin)
        centres = found.corners.mean(axis=1)
        owned = (centres >= self.low - _SEAM_SLACK) & (centres <= self.high + _SEAM_SLACK)
        return found[owned.all(axis=1)]


def tiles(width: int, height: int, size: int, overlap: float) -> list[Tile]:
    """Evenly spaced tiles over every pixel. Each point belongs to the tile with the best view."""
    return [
        Tile(np.array([x, y]), size, np.array([left, top]), np.array([right, bottom]))
        for y, top, bottom in _spans(height, size, overlap)
        for x, left, right in _spans(width, size, overlap)
    ]


def _spans(extent: int, size: int, overlap: float) -> list[tuple[int, float, float]]:
    slack = max(extent - size, 0)
    count = 1 + math.ceil(slack / (size * (1 - overlap)))
    starts = np.linspace(0, slack, count).round().astype(int)
    seams = [0, *(starts[:-1] + starts[1:] + size) / 2, extent]
    return list(zip(starts, seams[:-1], seams[1:], strict=True))
