"""How a network sees images: their scale, random training crops, and test tiles."""

from dataclasses import dataclass

import cv2
import numpy as np

from rsrepro.boxes.corners import transform
from rsrepro.data.dataset import Dataset
from rsrepro.errors import InputError

_LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class Views:
    """Square inputs of `size` pixels, in training and testing alike.

    The augmentation is VR-CenterNet's (section 3.2): random rescale and crop, both flips, quarter
    turns, and contrast, brightness and saturation. The paper gives no ranges, so they are ours.
    """

    size: int
    zoom: float | None = None  # Applied to every image. None fits its long side to `size`.
    rescale: tuple[float, float] = (0.75, 1.33)
    near_objects: float = 0.0  # The share of crops that are placed on an object.
    near_clutter: float = 0.0  # The share placed by local contrast, where false alarms arise.
    flips_and_turns: bool = True
    colour_jitter: float = 0.2
    tile_overlap: float = 0.5  # Of `size`, where a zoomed test image needs several tiles.

    def __post_init__(self) -> None:
        if self.size < 1 or min(self.rescale) <= 0 or (self.zoom is not None and self.zoom <= 0):
            raise InputError(f"size, zoom and rescale must be above zero in {self}.")
        if not 0 <= self.tile_overlap < 1:
            raise InputError(f"tile_overlap is {self.tile_overlap}. Give a share in [0, 1).")

    def zoomed(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The image at the network's scale, and the (x, y) factors that took it there."""
        extent = np.array(pixels.shape[1::-1])
        zoom = self.zoom or self.size / extent.max()
        width, height = np.maximum(np.rint(extent * zoom).astype(int), 1)
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        return cv2.resize(pixels, (width, height), interpolation=method), (width, height) / extent


@dataclass(frozen=True, eq=False)
class View:
    """Pixels (H, W, 3), with corners (N, 4, 2) and class indices (N,) in their frame."""

    pixels: np.ndarray
    corners: np.ndarray
    labels: np.ndarray


class Crops:
    """Training crops. Each image is decoded once, and a batch depends on (seed, step) alone."""

    def __init__(self, dataset: Dataset, views: Views) -> None:
        self.views = views
        self.scenes = []
        for image in dataset.split("train"):
            pixels, factors = views.zoomed(image.pixels())
            corners = (image.corners + dataset.label_offset) * factors
            self.scenes.append(View(pixels, corners, image.labels(dataset.classes)))
        if views.near_clutter:
            self._cell = max(views.size // 4, 1)
            self._clutter = [_clutter(scene.pixels, self._cell) for scene in self.scenes]
            self._scene_clutter = np.cumsum([cells[-1, -1] for cells in self._clutter])
        self._objects = [
            (scene, centre) for scene in self.scenes for centre in scene.corners.mean(axis=1)
        ]

    def batch(self, seed: int, step: int, count: int) -> list[View]:
        rng = np.random.default_rng([seed, step])
        return [self._crop(rng) for _ in range(count)]

    def _crop(self, rng: np.random.Generator) -> View:
        views = self.views
        scale = np.exp(rng.uniform(*np.log(views.rescale)))
        window = views.size / scale
        kind = rng.random()
        if kind < views.near_objects:
            scene, centre = self._objects[rng.integers(len(self._objects))]
            centre = centre + rng.uniform(-0.4, 0.4, 2) * window
        elif kind < views.near_objects + views.near_clutter:
            index = _draw(self._scene_clutter, rng)
            scene, cells = self.scenes[index], self._clutter[index]
            row, column = divmod(_draw(cells.ravel(), rng), cells.shape[1])
            centre = (rng.random(2) + np.array([column, row])) * self._cell
        else:
            scene = self.scenes[rng.integers(len(self.scenes))]
            extent = np.array(scene.pixels.shape[1::-1])
            centre = extent / 2 + rng.uniform(-0.5, 0.5, 2) * np.abs(extent - window)
        linear = np.eye(2) * scale
        if views.flips_and_turns:  # These three coins give all eight symmetries of a square.
            flips, turn = rng.choice([-1, 1], 2), rng.integers(2)
            linear = np.roll(linear * flips, turn, axis=0)
        affine = np.column_stack([linear, views.size / 2 - linear @ centre])
        corners = transform(scene.corners, affine)
        middles = corners.mean(axis=1)
        inside = ((middles >= 0) & (middles < views.size)).all(axis=1)
        pixels = _jitter(_warp(scene.pixels, affine, views.size), views.colour_jitter, rng)
        return View(pixels, corners[inside], scene.labels[inside])


def _clutter(pixels: np.ndarray, cell: int) -> np.ndarray:
    """The variance of brightness in each cell of a grid, as a running total in reading order."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    grid = np.maximum(np.array(grey.shape[::-1]) // cell, 1).tolist()
    mean, square = (cv2.resize(x, grid, interpolation=cv2.INTER_AREA) for x in (grey, grey**2))
    return np.maximum(square - mean**2, 1).cumsum(dtype=float).reshape(mean.shape)


def _draw(running_total: np.ndarray, rng: np.random.Generator) -> int:
    return int(np.searchsorted(running_total, rng.random() * running_total[-1]))


def _warp(pixels: np.ndarray, affine: np.ndarray, size: int) -> np.ndarray:
    # OpenCV counts from pixel centres, and boxes from pixel corners.
    shift = transform(np.full(2, 0.5), affine) - 0.5
    return cv2.warpAffine(pixels, np.column_stack([affine[:, :2], shift]), (size, size))


def _jitter(pixels: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Saturation, contrast and brightness, as one colour matrix."""
    saturation, contrast, brightness = rng.uniform(1 - strength, 1 + strength, 3)
    mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA
    grey = _LUMA @ cv2.mean(pixels)[:3]
    matrix = np.column_stack([contrast * mixing, np.full(3, (1 - contrast) * grey)])
    return cv2.transform(pixels, brightness * matrix)
