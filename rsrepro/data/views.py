"""How a network sees images: at which scales, in which crops and in which tiles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import cv2
import numpy as np

from rsrepro.boxes.corners import bounds
from rsrepro.data.dataset import LabelledImage
from rsrepro.errors import InputError

# Of a crop's side: the lengths that a level of a pyramid answers for. They span more than a factor
# of two, so that every length is well inside the range of some level.
SHORTEST, LONGEST = 0.28, 0.9


def levels_for(longest: float, size: int) -> int:
    """How many levels a pyramid needs before so long an object fits a crop of `size`."""
    return 1 + max(math.ceil(math.log2(longest / (LONGEST * size))), 0)


@dataclass(frozen=True, eq=False)
class View:
    """Pixels (H, W, 3), with corners (N, 4, 2) and class indices (N,) in their frame.

    `halvings` is a grid over the pixels: the level of the pyramid that each part comes from.
    """

    pixels: np.ndarray
    corners: np.ndarray
    labels: np.ndarray
    halvings: np.ndarray = field(default_factory=lambda: np.zeros((1, 1)))


@dataclass(frozen=True, eq=False)
class Level:
    """An image scaled by (x, y) `factors`, to find objects of lengths between two bounds."""

    pixels: np.ndarray
    halvings: int
    factors: np.ndarray
    shortest: float
    longest: float

    def answers_for(self, lengths: np.ndarray) -> np.ndarray:
        return (self.shortest <= lengths) & (lengths <= self.longest)


@dataclass(frozen=True)
class Views:
    """Square crops of `size` pixels in training and, by default, tiles of that size in testing.

    The default augmentation is VR-CenterNet's (section 3.2): random rescale and crop, both flips,
    quarter turns, and contrast, brightness and saturation. The paper gives no ranges.
    """

    size: int
    zoom: float | None = None  # Applied to every image. None fits its long side to `size`.
    rescale: tuple[float, float] = (0.75, 1.33)
    near_objects: float = 0.0  # The share of crops that are placed on an object.
    keep_whole: bool = False  # Whether such a crop strays less from a long object.
    near_clutter: float = 0.0  # The share placed by local contrast, where false alarms arise.
    flips_and_turns: bool = True
    colour_jitter: float = 0.2
    tile_overlap: float = 0.5  # Of a tile's side, where a zoomed test image needs several.
    rotate: float = 0.0  # The share of crops that are turned by any angle.
    sharp: bool = False  # Cubic interpolation. Linear blurs crops, as no test image is blurred.
    balance: float = 0.0  # An object draws crops in proportion to (its class's count)^−balance.
    levels: int = 1  # Of a pyramid that halves the image for longer objects (SNIP: Singh, 2018).
    mosaic: int = 1  # An input is this many crops a side, so the network cannot lean on padding.
    largest_tile: int | None = None  # Test on whole images up to this side, not on `size`.

    def __post_init__(self) -> None:
        zoom = 1 if self.zoom is None else self.zoom
        if min(self.size, self.levels, self.mosaic) < 1 or min(*self.rescale, zoom) <= 0:
            raise InputError(f"size, zoom, rescale, levels and mosaic must be above 0 in {self}.")
        if not 0 <= self.tile_overlap < 1:
            raise InputError(f"tile_overlap is {self.tile_overlap}. Give a share in [0, 1).")

    @property
    def input_side(self) -> int:
        return self.size * self.mosaic

    def fitted(self, rectangles: np.ndarray, small_side: float) -> Self:
        """Zoomed out until a quarter of (N, 5) objects are under `small_side`, with a pyramid."""
        sides = rectangles[:, 2:4]
        small, longest = np.quantile(np.sqrt(sides.prod(axis=1)), 0.25), np.quantile(sides, 0.999)
        zoom = float(f"{min(small_side / small, 1):.2g}")
        return replace(self, zoom=zoom, levels=levels_for(zoom * longest, self.size))

    def pyramid(self, pixels: np.ndarray) -> Iterator[Level]:
        """The image at the network's scale, and then at each half of that."""
        extent = np.array(pixels.shape[1::-1])
        zoom = self.zoom or self.size / extent.max()
        for level in range(self.levels):
            width, height = np.maximum(np.rint(extent * zoom / 2**level).astype(int), 1)
            if (height, width) != pixels.shape[:2]:
                # At a half, linear interpolation is the mean of four pixels, and is faster.
                method = cv2.INTER_AREA if zoom < 1 and not level else cv2.INTER_LINEAR
                pixels = cv2.resize(pixels, (width, height), interpolation=method)
            yield Level(pixels, level, (width, height) / extent, *self._lengths(level))

    def sides_seen(self, images: Sequence[LabelledImage]) -> np.ndarray:
        """(N, 2): the width and height of each object, at each level that answers for it."""
        sides = []
        for image in images:
            edges, zoom = bounds(image.corners), self.zoom or self.size / image.extent.max()
            for level in range(self.levels):
                scale, (shortest, longest) = zoom / 2**level, self._lengths(level)
                lengths = scale * image.rectangles[:, 2]
                seen = edges[(shortest <= lengths) & (lengths <= longest)]
                sides.append(scale * (seen[:, 2:] - seen[:, :2]))
        return np.concatenate(sides)

    def _lengths(self, level: int) -> tuple[float, float]:
        shortest = SHORTEST * self.size if level else 0
        return shortest, LONGEST * self.size if level < self.levels - 1 else math.inf
