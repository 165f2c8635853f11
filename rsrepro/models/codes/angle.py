"""Box codes that give an angle outright, which VR-CenterNet's vector sets out to replace.

Their offset and size losses are VR-CenterNet's, at its weights, on half-sides in cells as (u, v)
are. So an arm with one of these differs from it only in how the angle is learnt.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
lazy from torchvision.ops import sigmoid_focal_loss

from rsrepro.boxes.corners import to_corners
from rsrepro.losses.vector import offset_loss, size_loss
from rsrepro.models.codes.vector import VectorCode

_DEGREES = 180


@dataclass(frozen=True)
class AngleCode:
    """Five parameters, with an L1 loss on the long side's angle. That jumps by π at horizontal."""

    angle_weight: float = VectorCode.direction_weight

    heads: ClassVar[dict[str, int]] = {"offset": 2, "size": 2, "angle": 1}

    def encode(self, rectangles: np.ndarray) -> np.ndarray:
        return rectangles * [1, 1, 0.5, 0.5, 1]

    def losses(self, outputs: dict[str, Tensor], codes: Tensor) -> dict[str, Tensor]:
        offset = offset_loss(outputs["offset"].sigmoid(), codes[:, :2])
        angle = self._angle_losses(outputs["angle"], codes[:, 4]).sum() / max(len(codes), 1)
        return {
            "offset": VectorCode.offset_weight * offset,
            "size": VectorCode.size_weight * size_loss(outputs["size"], codes[:, 2:4], 1.0),
            "angle": self.angle_weight * angle,
        }

    def decode(self, outputs: dict[str, Tensor]) -> np.ndarray:
        sides, angles = 2 * outputs["size"].clamp(min=0), self._angles(outputs["angle"])
        rectangles = torch.column_stack([outputs["offset"].sigmoid(), sides, angles])
        return to_corners(rectangles.cpu().double().numpy())

    def rescore(self, outputs: dict[str, Tensor], scores: Tensor) -> Tensor:
        return scores

    def _angles(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0] + torch.pi / 2

    def _angle_losses(self, outputs: Tensor, angles: Tensor) -> Tensor:
        return (self._angles(outputs) - angles).abs()


@dataclass(frozen=True)
class CSLCode(AngleCode):
    """Circular smooth labels (Yang and Yan, 2020, eq. 3): a class for each degree.

    The label is a Gaussian of `radius` degrees that wraps around, under a sigmoid focal loss.
    """

    angle_weight: float = 0.5
    radius: float = 6.0

    heads: ClassVar[dict[str, int]] = AngleCode.heads | {"angle": _DEGREES}

    def smooth_labels(self, angles: Tensor) -> Tensor:
        """(N,) radians → (N, 180)."""
        apart = torch.arange(_DEGREES, device=angles.device) - angles.rad2deg()[:, None]
        apart = (apart + _DEGREES / 2) % _DEGREES - _DEGREES / 2
        return torch.exp(-(apart**2) / (2 * self.radius**2))

    def _angles(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(dim=1).float().deg2rad()

    def _angle_losses(self, outputs: Tensor, angles: Tensor) -> Tensor:
        return sigmoid_focal_loss(outputs, self.smooth_labels(angles))
