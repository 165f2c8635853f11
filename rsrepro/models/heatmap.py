"""CenterNet's training heatmap: a Gaussian on each object's centre."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


class Heatmap(Protocol):
    def draw(self, heatmap: np.ndarray, rectangles: np.ndarray, labels: np.ndarray) -> None:
        """Raise `heatmap` (classes, H, W) under rectangles (N, 5) that are measured in cells."""


@dataclass(frozen=True)
class GaussianHeatmap:
    """Round Gaussians with σ = (2·radius + 1) / 6, exactly 1 in the centre's cell."""

    min_iou: float = 0.15

    def radius(self, length: np.ndarray, width: np.ndarray) -> np.ndarray:
        """How far a box can move along both of its sides and keep `min_iou` with itself.

        It is the smaller root of (length − r)(width − r) = length·width·2t / (1 + t). CenterNet's
        published code takes a wrong root of its own quadratics, so its radius differs from this.
        """
        lost_area = length * width * (1 - self.min_iou) / (1 + self.min_iou)
        return (length + width - np.sqrt((length + width) ** 2 - 4 * lost_area)) / 2

    def draw(self, heatmap: np.ndarray, rectangles: np.ndarray, labels: np.ndarray) -> None:
        sigmas = (2 * self.radius(rectangles[:, 2], rectangles[:, 3]) + 1) / 6
        for (x, y), sigma, label in zip(rectangles[:, :2].astype(int), sigmas, labels, strict=True):
            window, down, across = _around(heatmap[label], x, y, sigma)
            np.maximum(window, np.exp(-(down**2 + across**2) / (2 * sigma**2)), out=window)


@dataclass(frozen=True)
class EllipticalHeatmap:
    """Gaussians that lie along their boxes, so that objects side by side keep their own peaks.

    Each σ is `share` of a side, and at least `least_sigma` cells. The highest cell is exactly 1.
    """

    share: float = 0.16
    least_sigma: float = 0.55

    def draw(self, heatmap: np.ndarray, rectangles: np.ndarray, labels: np.ndarray) -> None:
        sigmas = np.maximum(self.share * rectangles[:, 2:4], self.least_sigma)
        rows = np.column_stack([rectangles[:, [0, 1, 4]], sigmas]).tolist()
        for (x, y, angle, long, short), label in zip(rows, labels, strict=True):
            window, down, across = _around(heatmap[label], int(x), int(y), long)
            turned = (across + 0.5 - x % 1 + 1j * (down + 0.5 - y % 1)) * np.exp(-1j * angle)
            distances = (turned.real / long) ** 2 + (turned.imag / short) ** 2
            np.maximum(window, np.exp((distances.min() - distances) / 2), out=window)


def _around(plane: np.ndarray, x: int, y: int, sigma: float) -> tuple[np.ndarray, ...]:
    """The part of `plane` within 3σ of a cell, with its rows' and columns' distances from it."""
    reach = int(3 * sigma) + 1
    top, left = max(y - reach, 0), max(x - reach, 0)
    window = plane[top : y + reach + 1, left : x + reach + 1]
    down = np.arange(window.shape[0])[:, None] + top - y
    return window, down, np.arange(window.shape[1]) + left - x
