"""The fast recipe's box code, which is continuous at every angle and through squares.

A rectangle of length l, width w and angle θ is seven numbers: x, y, log √(l·w), the complex
number log(l/w)·e^(2iθ), and e^(4iθ). The first five are the matrix logarithm of its covariance.
They leave a square's angle open, and the last two give it, to a quarter turn.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from rsrepro.boxes.corners import to_corners

_LEAST_SIDE = 0.25  # Cells. A sliver would otherwise outweigh every other box in its batch.
_LARGEST_LOG = 10


@dataclass(frozen=True)
class LogCode:
    """An eighth output predicts the box's own IoU, and counts for `quality` of its score.

    `upright` boxes are always horizontal.
    """

    weight: float = 1.0
    quality: float = 0.4
    upright: bool = False

    heads: ClassVar[dict[str, int]] = {"box": 8}

    def encode(self, rectangles: np.ndarray) -> np.ndarray:
        """The loss works in the true box's own frame, so its target is the rectangle itself."""
        sides = np.maximum(rectangles[:, 2:4], _LEAST_SIDE)
        return np.column_stack([rectangles[:, :2], sides, rectangles[:, 4]])

    def losses(self, outputs: dict[str, Tensor], codes: Tensor) -> dict[str, Tensor]:
        errors = box_errors(outputs["box"], codes)
        iou = torch.exp(-errors.detach())
        quality = binary_cross_entropy_with_logits(outputs["box"][:, 7], iou, reduction="sum")
        count = max(len(codes), 1)
        return {"box": self.weight * errors.sum() / count, "quality": quality / count}

    def decode(self, outputs: dict[str, Tensor]) -> np.ndarray:
        x, y, size, *turns = outputs["box"][:, :7].cpu().double().numpy().T
        twice, four_times = turns[0] + 1j * turns[1], turns[2] + 1j * turns[3]
        # Both point to 4θ. The first fades for squares, where only the second knows the angle.
        angle = np.angle(2 * twice**2 + four_times) / 4 * (not self.upright)
        aspect = (twice * np.exp(-2j * angle)).real
        log_sides = np.minimum([size + aspect / 2, size - aspect / 2], _LARGEST_LOG)
        return to_corners(np.column_stack([x, y, *np.exp(log_sides), angle]))

    def rescore(self, outputs: dict[str, Tensor], scores: Tensor) -> Tensor:
        return scores * outputs["box"][:, 7].sigmoid() ** self.quality


def box_errors(outputs: Tensor, rectangles: Tensor) -> Tensor:
    """(N, 7 or more), (N, 5) → (N,): each error, weighted by about what it costs in IoU."""
    x, y, length, width, angle = rectangles.unbind(dim=1)
    size, aspect = torch.log(length * width) / 2, torch.log(length / width)
    along, across = _turned(outputs[:, 0] - x, outputs[:, 1] - y, angle)
    found_aspect, twist = _turned(outputs[:, 3], outputs[:, 4], 2 * angle)
    agreement, square_twist = _turned(outputs[:, 5], outputs[:, 6], 4 * angle)
    larger, longer = outputs[:, 2] - size, (found_aspect - aspect) / 2
    errors = [
        along / length,
        across / width,
        (larger + longer) / 2,
        (larger - longer) / 2,
        twist / 2,
        (agreement - 1) / 16,
        square_twist / 8,
    ]
    return torch.stack(errors).abs().sum(dim=0)


def _turned(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """(x, y) in axes that are turned by `angle`."""
    cos, sin = angle.cos(), angle.sin()
    return x * cos + y * sin, y * cos - x * sin
