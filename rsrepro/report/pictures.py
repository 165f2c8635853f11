"""Detections drawn over images."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D

from rsrepro.boxes.corners import from_bounds
from rsrepro.boxes.detections import Detections
from rsrepro.data.dataset import LabelledImage
from rsrepro.data.tiled_scenes import TileImage
from rsrepro.report.style import panels

MIN_SCORE = 0.3
_TRUE, _FOUND = "#56b4e9", "#ffb000"
_LONGEST_SHOWN = 2048  # Pixels.


def spread_of(images: Sequence[LabelledImage], count: int = 3) -> list[LabelledImage]:
    """Images from sparse to crowded, chosen by their labels so that no arm is flattered."""
    ranked = sorted((image for image in images if image.classes), key=lambda i: len(i.classes))
    places = np.unique((np.linspace(0.5, 0.97, count) * len(ranked)).astype(int))
    return [ranked[place] for place in places]


def labelled(images: Sequence[LabelledImage], line_width: float = 1) -> Figure:
    """Images in a row, each with its true boxes."""
    with panels(len(images), size=(4.2, 4.2)) as (figure, axes):
        for panel, image in zip(axes, images, strict=True):
            _draw(panel, image, f"{image.name}: {len(image.classes)} objects", line_width)
    return figure


def side_by_side(
    images: Sequence[LabelledImage], found: Mapping[str, Sequence[Detections]]
) -> Figure:
    """A row for each image and a column for each arm."""
    with panels(len(found), len(images), size=(4.2, 3.1)) as (figure, axes):
        for row, (image, row_axes) in enumerate(
            zip(images, axes.reshape(len(images), -1), strict=True)
        ):
            for panel, (arm, detections) in zip(row_axes, found.items(), strict=True):
                confident = detections[row][detections[row].scores >= MIN_SCORE]
                _draw(panel, image, f"{arm}, {image.name}")
                _outline(panel, confident.corners, _FOUND)
        key = [Line2D([], [], color=colour) for colour in (_TRUE, _FOUND)]
        names = ["truth", f"detections scoring {MIN_SCORE} or more"]
        figure.legend(key, names, loc="outside lower center", ncols=2, frameon=False)
    return figure


def activations(image: LabelledImage, maps: Mapping[str, np.ndarray]) -> Figure:
    """Each arm's map of one image, as a multiple of its own mean and on one scale of colour."""
    pixels, relative = image.pixels(), {arm: one / one.mean() for arm, one in maps.items()}
    highest = max(np.quantile(one, 0.999) for one in relative.values())
    size = 4.2, 0.3 + 3.7 * pixels.shape[0] / pixels.shape[1]
    with panels(2, len(maps) // 2 + 1, size=size) as (figure, axes):
        _show(axes[0], pixels)
        axes[0].set_title(image.name)
        for panel, (arm, strength) in zip(axes[1:], relative.items(), strict=False):
            shown = _show(panel, strength, cmap="magma", vmin=0, vmax=highest)
            _outline(panel, image.corners, _TRUE, width=0.5)
            panel.set_title(arm)
        for panel in axes:
            panel.axis("off")
        figure.colorbar(shown, ax=list(axes), shrink=0.5, label="activation / the map's mean")
    return figure


def tiling(scene: LabelledImage, tiles: Sequence[LabelledImage]) -> Figure:
    """A scene as labelled, under its tiles, and the most crowded tile with its own boxes."""
    windows = np.array(
        [[*t.tile.origin, *t.tile.origin + t.extent] for t in tiles if isinstance(t, TileImage)]
    )
    crowded = max(tiles, key=lambda tile: len(tile.classes))
    figure = labelled([scene, crowded], line_width=0.6)
    _outline(figure.axes[0], from_bounds(windows), _FOUND)
    return figure


def _draw(axes: Axes, image: LabelledImage, title: str, line_width: float = 1) -> None:
    _show(axes, image.pixels())
    _outline(axes, image.corners, _TRUE, line_width)
    axes.set_title(title)
    axes.axis("off")


def _show(axes: Axes, pixels: np.ndarray, **options: Any) -> AxesImage:
    height, width = pixels.shape[:2]
    # matplotlib resamples in floats, which takes gigabytes for a large scene.
    if (shrink := max(height, width) / _LONGEST_SHOWN) > 1:
        sides = math.ceil(width / shrink), math.ceil(height / shrink)
        pixels = cv2.resize(pixels, sides, interpolation=cv2.INTER_AREA)
    return axes.imshow(pixels, extent=(0, width, height, 0), **options)


def _outline(axes: Axes, corners: np.ndarray, colour: str, width: float = 1) -> None:
    outlines = PolyCollection(list(corners), facecolors="none", edgecolors=colour, linewidth=width)
    axes.add_collection(outlines, autolim=False)
