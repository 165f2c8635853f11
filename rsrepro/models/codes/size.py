"""CenterNet's own box code (Zhou et al., 2019, eq. 2 to 4): an offset, a width and a height."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from rsrepro.boxes.corners import bounds, from_bounds, to_corners


@dataclass(frozen=True)
class SizeCode:
    """A turned box is learnt as the horizontal box around it."""

    size_weight: float = 0.1
    offset_weight: float = 1.0

    heads: ClassVar[dict[str, int]] = {"size": 2, "offset": 2}

    def encode(self, rectangles: np.ndarray) -> np.ndarray:
        edges = bounds(to_corners(rectangles))
        centres, sides = rectangles[:, :2], edges[:, 2:] - edges[:, :2]
        return np.hstack([centres, sides])

    def losses(self, outputs: dict[str, Tensor], codes: Tensor) -> dict[str, Tensor]:
        count = max(len(codes), 1)
        return {
            "size": self.size_weight * (outputs["size"] - codes[:, 2:]).abs().sum() / count,
            "offset": self.offset_weight * (outputs["offset"] - codes[:, :2]).abs().sum() / count,
        }

    def decode(self, outputs: dict[str, Tensor]) -> np.ndarray:
        centres, halves = outputs["offset"], outputs["size"].clamp(min=0) / 2
        edges = torch.cat([centres - halves, centres + halves], dim=1)
        return from_bounds(edges.cpu().double().numpy())

    def rescore(self, outputs: dict[str, Tensor], scores: Tensor) -> Tensor:
        return scores
