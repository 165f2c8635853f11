"""Binary cross-entropy with the easy/hard balance factor (Huang et al.), and a control for it."""

from dataclasses import dataclass
from numbers import Real

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from rsrepro.errors import InputError


def log_ease(logits: Tensor, truth: Tensor) -> Tensor:
    """log θ, where θ is the probability given to the right answer. `truth` is boolean."""
    return logsigmoid(torch.where(truth, logits, -logits).float())


@dataclass(frozen=True)
class BalancedBCE:
    """Φ(θ)·log θ, with Φ(θ) = −α(1 − θ)^γ. As it stands, it is plain BCE.

    This is the focal loss (Lin et al., 2017), but that α is one constant for both answers.
    With `only_its_size`, it is plain BCE times the detached ratio of that loss to it: as large as
    with the factor, but shared out between easy and hard samples as without it.
    """

    alpha: float = 1.0
    gamma: float = 0.0
    only_its_size: bool = False

    def __post_init__(self) -> None:
        are_numbers = isinstance(self.alpha, Real) and isinstance(self.gamma, Real)
        if not (are_numbers and self.alpha > 0 and self.gamma >= 0):
            raise InputError(f"alpha must be a number above 0, and gamma one from 0 up, in {self}.")

    def __call__(self, logits: Tensor, truth: Tensor) -> Tensor:
        """Each sample's loss."""
        plain = -log_ease(logits, truth)
        # From log(1 − θ), since the slope of a power below 1 is infinite at θ = 1.
        factored = self.alpha * torch.exp(self.gamma * log_ease(logits, ~truth)) * plain
        if not self.only_its_size:
            return factored
        return plain * (factored.sum() / plain.sum().clamp(min=1e-12)).detach()
