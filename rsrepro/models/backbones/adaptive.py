"""VR-CenterNet's self-adaptive activations: SA (eq. 3 and 4) and SAL (eq. 5)."""

import torch
from torch import Tensor, nn

BETA_RANGE = 10  # The paper's a.
_REDUCTION = 16  # It gives none. This is meta-ACON's (Ma et al., 2021), which SA is built on.


def blend(x: Tensor, p1: Tensor, p2: Tensor, beta: Tensor) -> Tensor:
    """Eq. 3: (p1 − p2)·x·σ(β·(p1 − p2)·x) + p2·x, a smooth maximum of p1·x and p2·x."""
    # The small tensors are combined first, and in x's precision, to spare passes over x.
    gap, steepness, p2 = (part.to(x.dtype) for part in (p1 - p2, beta * (p1 - p2), p2))
    return x * torch.addcmul(p2, gap, (steepness * x).sigmoid_())


class Beta(nn.Module):
    """(B, C) → 10·σ(ConvBN(ConvBN(·))). On a 1×1 map, a convolution is a linear layer."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // _REDUCTION, 1)
        self.layers = nn.Sequential(
            nn.Linear(channels, hidden, bias=False),
            nn.BatchNorm1d(hidden),
            nn.Linear(hidden, channels, bias=False),
            nn.BatchNorm1d(channels),
        )

    def forward(self, pooled: Tensor) -> Tensor:
        with torch.autocast(pooled.device.type, enabled=False):
            return BETA_RANGE * self.layers(pooled.float()).sigmoid()


class _Blend(nn.Module):
    """The paper gives no first values. With these it starts as a smooth ReLU."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.p1, self.p2 = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))
        self.beta = Beta(channels)


class SA(_Blend):
    """On (B, C, H, W). We pool each channel, and then normalise each sample across its channels.

    Eq. 4 `as_printed` normalises each channel first, so its sum over H and W is always 0.
    """

    def __init__(self, channels: int, as_printed: bool = False) -> None:
        super().__init__(channels)
        self.as_printed = as_printed
        if as_printed:  # Their true gradient is 0, and Adam would follow its rounding error.
            self.beta.layers[:3].requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        if self.as_printed:
            pooled = x.new_zeros(x.shape[:2])
        else:
            pooled = nn.functional.layer_norm(x.mean(dim=(2, 3)), x.shape[1:2])
        p1, p2, beta = (part[..., None, None] for part in (self.p1, self.p2, self.beta(pooled)))
        return blend(x, p1, p2, beta)


class SAL(_Blend):
    """On (B, C), with β from a layer normalisation of the input."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.norm = nn.LayerNorm(channels)

    def forward(self, x: Tensor) -> Tensor:
        return blend(x, self.p1, self.p2, self.beta(self.norm(x)))
