"""Focal losses on a heatmap."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid


@dataclass(frozen=True)
class HeatmapFocalLoss:
    """CenterNet's, as VR-CenterNet prints it (eq. 9).

    α/N · Σ of −(1−p)^γ·log p at centres, and of −(1−y)^β·p^γ·log(1−p) elsewhere.
    """

    alpha: float = 0.25
    beta: float = 4.0
    gamma: float = 2.0

    def __call__(self, logits: Tensor, heatmap: Tensor, objects: int) -> Tensor:
        """`logits` and `heatmap` are (B, classes, H, W); the heatmap is exactly 1 at centres."""
        log_p, log_not_p = logsigmoid(logits.float()), logsigmoid(-logits.float())
        at_centres = torch.exp(self.gamma * log_not_p) * log_p
        elsewhere = (1 - heatmap) ** self.beta * torch.exp(self.gamma * log_p) * log_not_p
        total = torch.where(heatmap == 1, at_centres, elsewhere).sum()
        return -self.alpha * total / max(objects, 1)


@dataclass(frozen=True)
class SoftFocalLoss:
    """The quality focal loss (Li et al., 2020): α/N · Σ (y − p)²·BCE(p, y).

    Every cell under a Gaussian is pulled towards its height, so an object teaches at many cells.
    """

    alpha: float = 1.0

    def __call__(self, logits: Tensor, heatmap: Tensor, objects: int) -> Tensor:
        entropy = binary_cross_entropy_with_logits(logits.float(), heatmap, reduction="none")
        total = ((heatmap - logits.float().sigmoid()) ** 2 * entropy).sum()
        return self.alpha * total / max(objects, 1)
