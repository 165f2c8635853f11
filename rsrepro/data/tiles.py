"""Cutting an image into inputs for a network, and sharing out what is found in them."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rsrepro.boxes.detections import Detections
from rsrepro.data.views import Views

# Two tiles see an object on their seam slightly differently. Without this slack, in pixels, each
# could place it on the other's side, and both would drop it.
_SEAM_SLACK = 4
# Large tiles start on multiples of every network's stride, so an object meets the same grid of
# cells in whichever tile it lies. It also leaves few shapes, each of which compiles its kernels.
_GRID = 32

_Span = tuple[int, int, float, float]  # Along one axis: a tile's start and side, and its share.


@dataclass(frozen=True, eq=False)
class Tile:
    """A part of an image that answers for box centres from `low` to `high`. All are (x, y)."""

    origin: np.ndarray
    extent: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        """(height, width, 3), black beyond the image as training crops are."""
        (x, y), (width, height) = self.origin, self.extent
        part = pixels[y : y + height, x : x + width]
        padded = np.zeros((height, width, 3), dtype=pixels.dtype)
        padded[: part.shape[0], : part.shape[1]] = part
        return padded

    def own(self, found: Detections) -> Detections:
        """The tile's share of its detections, in the image's frame."""
        found = replace(found, corners=found.corners + self.origin)
        centres = found.corners.mean(axis=1)
        owned = (centres >= self.low - _SEAM_SLACK) & (centres <= self.high + _SEAM_SLACK)
        return found[owned.all(axis=1)]


def tiles(width: int, height: int, views: Views) -> list[Tile]:
    """Tiles of one shape over every pixel. Each point belongs to the tile with the best view."""
    return _grid(_spans(width, views), _spans(height, views))


def stepped_tiles(width: int, height: int, size: int, overlap: int) -> list[Tile]:
    """Tiles a fixed step apart, but for the last of each row and column, which ends at the edge."""

    def spans(extent: int) -> list[_Span]:
        side = min(size, extent)
        return _shares(extent, [*range(0, extent - side, size - overlap), extent - side], side)

    return _grid(spans(width), spans(height))


def _grid(columns: list[_Span], rows: list[_Span]) -> list[Tile]:
    return [Tile(*map(np.array, zip(x, y, strict=True))) for y in rows for x in columns]


def _spans(extent: int, views: Views) -> list[_Span]:
    if views.largest_tile:
        overlap = _on_grid(views.largest_tile * views.tile_overlap)
        count = max(math.ceil((extent - overlap) / max(views.largest_tile - overlap, _GRID)), 1)
        side = _on_grid((extent + (count - 1) * overlap) / count)
        starts = np.arange(count) * (side - overlap)
    else:
        side, slack = views.input_side, max(extent - views.input_side, 0)
        count = 1 + math.ceil(slack / (side * (1 - views.tile_overlap)))
        starts = np.linspace(0, slack, count).round().astype(int)
    return _shares(extent, starts.tolist(), side)


def _shares(extent: int, starts: list[int], side: int) -> list[_Span]:
    seams = [0, *((first + second + side) / 2 for first, second in pairwise(starts)), extent]
    return [(start, side, seams[i], seams[i + 1]) for i, start in enumerate(starts)]


def _on_grid(length: float) -> int:
    return math.ceil(length / _GRID) * _GRID
