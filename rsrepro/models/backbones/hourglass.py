"""Hourglass-104 (Law and Deng, 2018), with the DSConv and CBAM of Wei et al. (section 2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, relu_
lazy from timm.layers.cbam import CbamModule

from rsrepro.errors import InputError
from rsrepro.models.layers import FIRST_GAIN, LastThreeMaps, conv_bn_relu

_WIDTHS = (1, 1, 1.5, 1.5, 1.5, 2)  # Of `width`, from stride 4 to stride 128.
_BLOCKS, _DEEPEST_BLOCKS = 2, 4


@dataclass(frozen=True)
class Hourglass104:
    """`separable` splits each residual block's first convolution. `attention` adds three CBAMs."""

    width: int = 256
    separable: bool = False
    attention: bool = False

    imagenet_weights: ClassVar[str] = ""
    deepest_stride: ClassVar[int] = 128
    stride: ClassVar[int] = 4
    stacks: ClassVar[int] = 2
    folds_batch_norms: ClassVar[bool] = True
    normalises_pooled_maps: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.width < 2 or self.width % 2:
            raise InputError(f"width is {self.width}. Give an even number above 0.")

    @property
    def channels(self) -> int:
        return self.width

    deepest_channels = channels

    def build(self) -> tuple[LastThreeMaps, nn.Module]:
        stem = nn.Sequential(
            self.convolution_block(3, self.width // 2, kernel=7, stride=2),
            Residual(self.width // 2, self.width, 2, self.separable),
        )
        return LastThreeMaps({"stem": stem}), Stacks(self)

    def convolution_block(self, inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
        """Its CBAM (Woo et al., 2018) has a spatial kernel as large as its own (figure 6)."""
        block = conv_bn_relu(inputs, outputs, kernel, stride=stride)
        if self.attention:
            hidden = max(outputs // 16, 4)  # A narrowed network would be left with a single unit.
            block.append(CbamModule(outputs, rd_channels=hidden, spatial_kernel_size=kernel))
        return block


class Residual(nn.Module):
    """The paper's figure 3 or, with `separable`, its figure 4."""

    def __init__(self, inputs: int, outputs: int, stride: int, separable: bool) -> None:
        super().__init__()
        self.first: nn.Sequential = conv_bn_relu(inputs, outputs, stride=stride)
        if separable:
            self.first = nn.Sequential(
                nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False),
                *conv_bn_relu(inputs, outputs, 1),
            )
        self.second = conv_bn_relu(outputs, outputs)[:2]
        nn.init.constant_(self.second.get_parameter("1.weight"), FIRST_GAIN)
        is_same = stride == 1 and inputs == outputs
        self.shortcut = nn.Identity() if is_same else _projection(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        return relu_(self.second(self.first(x)) + self.shortcut(x))


class Hourglass(nn.Module):
    """Blocks at this scale, added to what a narrower waist makes of half of it (figure 2b)."""

    def __init__(self, widths: Sequence[int], separable: bool) -> None:
        super().__init__()
        here, below = widths[:2]

        def blocks(channels: int, count: int) -> list[nn.Module]:
            return [Residual(channels, channels, 1, separable) for _ in range(count)]

        self.across = nn.Sequential(*blocks(here, _BLOCKS))
        self.down = nn.Sequential(Residual(here, below, 2, separable), *blocks(below, _BLOCKS - 1))
        self.waist = (
            Hourglass(widths[1:], separable)
            if len(widths) > 2
            else nn.Sequential(*blocks(below, _DEEPEST_BLOCKS))
        )
        self.up = nn.Sequential(*blocks(below, _BLOCKS - 1), Residual(below, here, 1, separable))
        # At full strength, the five coarser maps start as blocky noise that drowns the finest.
        for block in (self.down[0], self.up[-1]):
            for layer in block.get_submodule("shortcut").modules():
                if isinstance(layer, nn.BatchNorm2d):
                    nn.init.constant_(layer.weight, FIRST_GAIN)

    def forward(self, x: Tensor) -> Tensor:
        return self.across(x) + interpolate(self.up(self.waist(self.down(x))), scale_factor=2.0)


class Stacks(nn.Module):
    """The stem's map → both hourglasses' maps, side by side along the channels (figure 2a)."""

    def __init__(self, config: Hourglass104) -> None:
        super().__init__()
        width, widths = config.width, [int(share * config.width) for share in _WIDTHS]
        self.first, self.second = (
            nn.Sequential(
                Hourglass(widths, config.separable),
                config.convolution_block(width, width, kernel=3, stride=1),
            )
            for _ in range(config.stacks)
        )
        self.from_stem, self.from_first = _projection(width, width), _projection(width, width)
        self.between = Residual(width, width, 1, config.separable)

    def forward(self, maps: list[Tensor]) -> Tensor:
        first = self.first(maps[0])
        joined = relu_(self.from_stem(maps[0]) + self.from_first(first))
        return torch.cat([first, self.second(self.between(joined))], dim=1)


def _projection(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    """A strided 1×1 convolution on few channels corrupts memory in oneDNN, so cells go first."""
    fewer = nn.AvgPool2d(1, stride) if stride > 1 else nn.Identity()
    return nn.Sequential(fewer, *conv_bn_relu(inputs, outputs, 1)[:2])
