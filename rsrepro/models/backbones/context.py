"""The global context block of GCNet (Cao et al., 2019), and VR-CenterNet's GC-SAL (eq. 6)."""

from torch import Tensor, nn

from rsrepro.models.backbones.adaptive import SAL

_SQUEEZE, _WIDENING = 4, 16


class GlobalContext(nn.Module):
    """x + Wv2·f(Wv1·Σⱼ softmax(Wk·x)ⱼ·xⱼ): one vector for each input, added at all its places."""

    def __init__(self, channels: int, hidden: int, activation: nn.Module) -> None:
        super().__init__()
        self.key = nn.Linear(channels, 1, bias=False)  # A softmax ignores a bias.
        self.transform = nn.Sequential(
            nn.Linear(channels, hidden), activation, nn.Linear(hidden, channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        places = x.flatten(2).mT  # (B, H·W, C), with no copy of a channels-last map.
        context = (self.key(places).softmax(dim=1).mT @ places).squeeze(1)
        return x + self.transform(context)[..., None, None]


def gc(channels: int) -> GlobalContext:
    hidden = channels // _SQUEEZE
    return GlobalContext(channels, hidden, nn.Sequential(nn.LayerNorm(hidden), nn.ReLU()))


def gc_sal(channels: int) -> GlobalContext:
    return GlobalContext(channels, channels * _WIDENING, SAL(channels * _WIDENING))
