"""Darknet-53 (Redmon and Farhadi, 2018), plain or with SK-YOLOv3's selective kernels."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from rsrepro.errors import InputError
from rsrepro.models.backbones.selective_kernel import SelectiveKernel
from rsrepro.models.layers import FIRST_GAIN, LastThreeMaps

BLOCKS = (1, 2, 8, 8, 4)
MAPS = 3


@dataclass(frozen=True)
class Darknet53:
    """`width` is the stem's channels, which each stage doubles up to `widest`.

    `groups` are the SK branches'. Detectors read its last three `stages`, so with four of them
    they see finer maps.
    """

    width: int = 32
    selective: bool = False
    groups: int = 32
    widest: int = 1024
    stages: int = len(BLOCKS)
    imagenet_weights: ClassVar[str] = "darknet53.c2ns_in1k"

    def __post_init__(self) -> None:
        if not MAPS <= self.stages <= len(BLOCKS):
            raise InputError(f"stages is {self.stages}. Give {MAPS} to {len(BLOCKS)}.")

    @property
    def strides(self) -> list[int]:
        return [2 ** (stage + 1) for stage in range(self.stages - MAPS, self.stages)]

    @property
    def channels(self) -> list[int]:
        """Of its maps at `strides`."""
        return [self._channels_at(stride) for stride in self.strides]

    def _channels_at(self, stride: int) -> int:
        return min(self.width * stride, self.widest)

    def build(self) -> LastThreeMaps:
        layers: dict[str, nn.Module] = {"stem": _named(conv1=conv_bn_leaky(3, self.width, 3))}
        for stage, count in enumerate(BLOCKS[: self.stages]):
            before, channels = self._channels_at(2**stage), self._channels_at(2 ** (stage + 1))
            layers[f"stage{stage}"] = _named(
                conv_down=conv_bn_leaky(before, channels, 3, stride=2),
                blocks=nn.Sequential(*(Residual(channels, self) for _ in range(count))),
            )
        return _Stages(layers)


def conv_bn_leaky(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    """The slope is 0.01, with which timm's weights were trained. Darknet's own is 0.1."""
    return _named(
        conv=nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        bn=nn.BatchNorm2d(outputs),
        act=nn.LeakyReLU(0.01, inplace=True),
    )


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class Residual(nn.Module):
    def __init__(self, channels: int, config: Darknet53) -> None:
        super().__init__()
        self.conv1 = conv_bn_leaky(channels, channels // 2, 1)
        self.conv2: nn.Module
        if config.selective:
            self.conv2 = SelectiveKernel(channels // 2, channels, config.groups)
            last = [self.conv2.near, self.conv2.far]
        else:
            self.conv2 = conv_bn_leaky(channels // 2, channels, 3)
            last = [self.conv2]
        for layers in last:
            nn.init.constant_(next(layers[1].parameters()), FIRST_GAIN)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(self.conv1(x))


class _Stages(LastThreeMaps):
    def from_timm(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Everything but the SK units, which start fresh."""
        units = tuple(f"{n}." for n, m in self.named_modules() if isinstance(m, SelectiveKernel))
        fresh = {key: value for key, value in self.state_dict().items() if key.startswith(units)}
        renamed = {key.replace("stages.", "stage"): value for key, value in state.items()}
        return {k: v for k, v in super().from_timm(renamed | fresh).items() if k not in fresh}
