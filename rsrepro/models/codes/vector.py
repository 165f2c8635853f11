"""VR-CenterNet's box heads: what they predict, and the weights of their losses (eq. 13)."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from rsrepro.boxes import vector
from rsrepro.errors import InputError
from rsrepro.losses.vector import direction_loss, offset_loss, size_loss, slender_weight


@dataclass(frozen=True)
class VectorCode:
    """`ws` weights each object's size loss: a constant, or "slender" for the paper's ½·exp(ρ)."""

    ws: float | Literal["slender"] = 1.0
    offset_weight: float = 1.3
    size_weight: float = 0.4
    direction_weight: float = 0.7

    heads: ClassVar[dict[str, int]] = {"offset": 3, "size": 2, "direction": 1}

    def __post_init__(self) -> None:
        if isinstance(self.ws, str) and self.ws != "slender":
            raise InputError(f'ws is {self.ws!r}. Give a number, or "slender".')

    def encode(self, rectangles: np.ndarray) -> np.ndarray:
        return vector.encode(rectangles)

    def losses(self, outputs: dict[str, Tensor], codes: Tensor) -> dict[str, Tensor]:
        uv, s, rho = codes[:, 2:4], codes[:, 4], codes[:, 5]
        ws = slender_weight(rho) if self.ws == "slender" else self.ws
        # Indexing by a list would copy it to the GPU, and wait for that.
        offset = offset_loss(outputs["offset"].sigmoid(), torch.column_stack([codes[:, :2], rho]))
        direction = direction_loss(outputs["direction"][:, 0], s, uv)
        return {
            "offset": self.offset_weight * offset,
            "size": self.size_weight * size_loss(outputs["size"], uv, ws),
            "direction": self.direction_weight * direction,
        }

    def decode(self, outputs: dict[str, Tensor]) -> np.ndarray:
        offset, s = outputs["offset"].sigmoid(), outputs["direction"].sigmoid()
        codes = torch.cat([offset[:, :2], outputs["size"].clamp(min=0), s, offset[:, 2:]], dim=1)
        return vector.decode(codes.cpu().double().numpy())

    def rescore(self, outputs: dict[str, Tensor], scores: Tensor) -> Tensor:
        return scores


def mean_slender_weight(rectangles: np.ndarray) -> float:
    """The mean Ws of (N, 5) rectangles, to three decimals."""
    rho = torch.from_numpy(vector.encode(rectangles)[:, 5])
    return round(slender_weight(rho).mean().item(), 3)
