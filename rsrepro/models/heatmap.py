"""CenterNet's training heatmap: a Gaussian on each object's centre."""

from dataclasses import dataclass

import numpy as np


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
        """Raise `heatmap` (classes, H, W) under rectangles (N, 5) that are measured in cells."""
        sigmas = (2 * self.radius(rectangles[:, 2], rectangles[:, 3]) + 1) / 6
        cells = rectangles[:, :2].astype(int)
        for (x, y), sigma, label in zip(cells, sigmas, labels, strict=True):
            reach = int(3 * sigma) + 1
            top, left = max(y - reach, 0), max(x - reach, 0)
            window = heatmap[label, top : y + reach + 1, left : x + reach + 1]
            down = np.arange(window.shape[0])[:, None] + top - y
            across = np.arange(window.shape[1]) + left - x
            np.maximum(window, np.exp(-(down**2 + across**2) / (2 * sigma**2)), out=window)
