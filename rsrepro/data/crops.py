"""Random, augmented training crops."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice

import cv2
import numpy as np

from rsrepro.boxes.corners import transform
from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.views import View, Views
from rsrepro.errors import OutOfTimeError

HELD_BYTES = 3 * 2**30
_QUICK_BYTES = 2**22
_LUMA = np.array([0.299, 0.587, 0.114])
_TOO_LONG = 1.25  # Of a level's longest. Such an object is background there, and found further up.


@dataclass(frozen=True, eq=False)
class _Scene:
    """One level of an image's pyramid. `source` is its pixels, or the image to read them from."""

    source: np.ndarray | LabelledImage
    extent: np.ndarray
    halvings: int
    corners: np.ndarray
    labels: np.ndarray
    own: np.ndarray  # The objects that crops of it are placed on.
    clutter: np.ndarray


class Crops:
    """A batch depends on (seed, step) alone.

    Each image is decoded once until `HELD_BYTES` are in memory. Past that, one that is quick to
    decode, such as a tile, is read again whenever it is drawn.

    Raises OutOfTimeError if decoding goes on past `deadline`, a `time.time()`.
    """

    def __init__(self, dataset: Dataset, views: Views, deadline: float = math.inf) -> None:
        self.views, self._cell = views, max(views.size // 4, 1)

        def scenes_of(image: LabelledImage) -> tuple[list[_Scene], bool]:
            """Each level, and whether the image is quick to read again."""
            if time.time() > deadline:
                raise OutOfTimeError
            scenes, labels, pixels = [], image.labels(dataset.classes), image.pixels()
            for level in views.pyramid(pixels):
                corners = (image.corners + dataset.label_offset) * level.factors
                lengths = image.rectangles[:, 2] * level.factors.mean()
                kept = lengths <= _TOO_LONG * level.longest
                objects = corners[kept], labels[kept], level.answers_for(lengths[kept])
                clutter = _clutter(level.pixels, self._cell) if views.near_clutter else np.zeros(0)
                extent = np.array(level.pixels.shape[1::-1])
                scenes.append(_Scene(level.pixels, extent, level.halvings, *objects, clutter))
            return scenes, pixels.nbytes <= _QUICK_BYTES

        self.scenes: list[_Scene] = []
        images, cores, held = dataset.split("train"), cv2.getNumThreads(), 0
        with ThreadPoolExecutor(cores) as pool:
            decoded = pool.map(scenes_of, images, buffersize=2 * cores)
            for image, (levels, is_quick) in zip(images, decoded, strict=True):
                held += sum(3 * int(level.extent.prod()) for level in levels)
                let_go = is_quick and held > HELD_BYTES
                self.scenes += [replace(one, source=image) if let_go else one for one in levels]
        self._objects = [(scene, box) for scene in self.scenes for box in scene.corners[scene.own]]
        if views.balance:
            labels = np.concatenate([scene.labels[scene.own] for scene in self.scenes])
            self._object_weight = np.cumsum(np.bincount(labels)[labels] ** -float(views.balance))
        if views.near_clutter:
            self._scene_clutter = np.cumsum([scene.clutter[-1, -1] for scene in self.scenes])

    def batch(self, seed: int, step: int, count: int, wanted: slice = slice(None)) -> list[View]:
        """The `wanted` ones of `count` inputs, each a mosaic of crops or a single one."""
        rng, side = np.random.default_rng([seed, step]), self.views.mosaic
        drawn = [[self._draw_crop(rng) for _ in range(side**2)] for _ in range(count)]
        return [_mosaic([self._crop(*one) for one in mosaic], side) for mosaic in drawn[wanted]]

    def _place(self, window: float, rng: np.random.Generator) -> tuple[_Scene, np.ndarray]:
        """A scene, and the centre of a crop that is `window` of its pixels wide."""
        views, kind = self.views, rng.random()
        if kind < views.near_objects:
            scene, box = self._objects[
                _draw(self._object_weight, rng)
                if views.balance
                else rng.integers(len(self._objects))
            ]
            shift = rng.uniform(-0.4, 0.4, 2) * window
            if views.keep_whole:  # A box cannot be learnt from a part of its object.
                shift *= np.maximum(1 - np.ptp(box, axis=0) / window, 0.1)
            return scene, box.mean(axis=0) + shift
        if kind < views.near_objects + views.near_clutter:
            scene = self.scenes[_draw(self._scene_clutter, rng)]
            row, column = divmod(_draw(scene.clutter.ravel(), rng), scene.clutter.shape[1])
            return scene, (rng.random(2) + np.array([column, row])) * self._cell
        scene = self.scenes[rng.integers(len(self.scenes))]
        return scene, scene.extent / 2 + rng.uniform(-0.5, 0.5, 2) * np.abs(scene.extent - window)

    def _pixels(self, scene: _Scene) -> np.ndarray:
        if isinstance(scene.source, np.ndarray):
            return scene.source
        return next(islice(self.views.pyramid(scene.source.pixels()), scene.halvings, None)).pixels

    def _draw_crop(self, rng: np.random.Generator) -> tuple[_Scene, np.ndarray, np.ndarray]:
        """A scene, the (2, 3) map from it to the crop, and three factors for its colours."""
        views = self.views
        scale = np.exp(rng.uniform(*np.log(views.rescale)))
        scene, centre = self._place(views.size / scale, rng)
        linear = np.eye(2) * scale
        if views.flips_and_turns:  # These three coins give all eight symmetries of a square.
            flips, turn = 2 * rng.integers(2, size=2) - 1, rng.integers(2)
            linear = (linear * flips)[::-1] if turn else linear * flips
        if views.rotate and rng.random() < views.rotate:
            linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1)[:, :2] @ linear
        affine = np.column_stack([linear, views.size / 2 - linear @ centre])
        return scene, affine, rng.uniform(1 - views.colour_jitter, 1 + views.colour_jitter, 3)

    def _crop(self, scene: _Scene, affine: np.ndarray, colours: np.ndarray) -> View:
        views, corners = self.views, transform(scene.corners, affine)
        middles = corners.mean(axis=1)
        inside = ((middles >= 0) & (middles < views.size)).all(axis=1)
        pixels = _jitter(_warp(self._pixels(scene), affine, views), *colours)
        return View(pixels, corners[inside], scene.labels[inside], np.full((1, 1), scene.halvings))


def _mosaic(crops: list[View], side: int) -> View:
    size = len(crops[0].pixels)
    grid = np.stack([crop.pixels for crop in crops]).reshape(side, side, size, size, 3)
    corners = [c.corners + size * np.array([i % side, i // side]) for i, c in enumerate(crops)]
    return View(
        grid.swapaxes(1, 2).reshape(side * size, side * size, 3),
        np.concatenate(corners),
        np.concatenate([crop.labels for crop in crops]),
        np.reshape([crop.halvings for crop in crops], (side, side)),
    )


def _clutter(pixels: np.ndarray, cell: int) -> np.ndarray:
    """The variance of brightness in each cell of a grid, as a running total in reading order."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    grid = np.maximum(np.array(grey.shape[::-1]) // cell, 1).tolist()
    mean, square = (cv2.resize(x, grid, interpolation=cv2.INTER_AREA) for x in (grey, grey**2))
    return np.maximum(square - mean**2, 1).cumsum(dtype=float).reshape(mean.shape)


def _draw(running_total: np.ndarray, rng: np.random.Generator) -> int:
    return int(np.searchsorted(running_total, rng.random() * running_total[-1]))


def _warp(pixels: np.ndarray, affine: np.ndarray, views: Views) -> np.ndarray:
    # OpenCV counts from pixel centres, and boxes from pixel corners.
    shift = transform(np.full(2, 0.5), affine) - 0.5
    matrix = np.column_stack([affine[:, :2], shift])
    method = cv2.INTER_CUBIC if views.sharp else cv2.INTER_LINEAR
    return cv2.warpAffine(pixels, matrix, (views.size, views.size), flags=method)


def _jitter(
    pixels: np.ndarray, saturation: float, contrast: float, brightness: float
) -> np.ndarray:
    """All three as one colour matrix."""
    mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA
    grey = _LUMA @ cv2.mean(pixels)[:3]
    matrix = np.column_stack([contrast * mixing, np.full(3, (1 - contrast) * grey)])
    return cv2.transform(pixels, brightness * matrix)
