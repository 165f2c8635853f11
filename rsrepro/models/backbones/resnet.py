"""ResNet-18 (He et al., 2016) without its last stage, under a top-down decoder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn
from torch.nn.functional import interpolate

from rsrepro.models.backbones.resnet_quarter import quarter_of
from rsrepro.models.layers import LastThreeMaps, conv_bn_relu


@dataclass(frozen=True)
class ResNetTrunk:
    """The defaults are ResNet-18's own. `width` is the first stage's; `channels`, the map's.

    `centred` halves maps by even kernels, so that a cell lies in the middle of what it sees and a
    turned image gives a turned map. `light_stem` is the stem of stored detectors up to format 2.
    """

    width: int = 64
    blocks: tuple[int, int, int] = (2, 2, 2)
    light_stem: bool = False
    channels: int = 64
    centred: bool = False

    imagenet_weights: ClassVar[str] = "resnet18.a1_in1k"
    deepest_stride: ClassVar[int] = 16
    stride: ClassVar[int] = 4
    stacks: ClassVar[int] = 1
    folds_batch_norms: ClassVar[bool] = True
    normalises_pooled_maps: ClassVar[bool] = False

    @property
    def deepest_channels(self) -> int:
        return 4 * self.width

    def build(self) -> tuple[LastThreeMaps, nn.Module]:
        widths = (self.width, 2 * self.width, 4 * self.width)
        layers = self._stem()
        for stage, (width, count) in enumerate(zip(widths, self.blocks, strict=True)):
            blocks = (Block(width, stage > 0 and not index, self.centred) for index in range(count))
            layers[f"layer{stage + 1}"] = nn.Sequential(*blocks)
        trunk = _CentredLevels if self.centred else LastThreeMaps
        return trunk(layers), TopDownDecoder(widths, self.channels)

    def _stem(self) -> dict[str, nn.Module]:
        rest = {"bn1": nn.BatchNorm2d(self.width), "act1": nn.ReLU(inplace=True)}
        if self.light_stem:
            return {"conv1": nn.Sequential(nn.PixelUnshuffle(4), _conv(48, self.width)), **rest}
        if self.centred:  # Pooling first spares BatchNorm the largest map.
            conv = nn.Conv2d(3, self.width, 6, stride=2, padding=2, bias=False)
            return {"conv1": conv, "maxpool": nn.MaxPool2d(2), **rest}
        conv = nn.Conv2d(3, self.width, 7, stride=2, padding=3, bias=False)
        return {"conv1": conv, **rest, "maxpool": nn.MaxPool2d(3, stride=2, padding=1)}


class _CentredLevels(LastThreeMaps):
    def from_timm(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return quarter_of(state, self.state_dict())


class Block(nn.Module):
    """The basic block (He et al., figure 5), under timm's names.

    Importing timm's or torchvision's own would take longer than detecting in a few hundred images.
    """

    def __init__(self, width: int, halves: bool, centred: bool) -> None:
        super().__init__()
        inputs, stride = width // 2 if halves else width, 2 if halves and not centred else 1
        self.pool = nn.AvgPool2d(2) if halves and centred else nn.Identity()
        self.conv1, self.bn1 = _conv(inputs, width, stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _conv(width, width), nn.BatchNorm2d(width)
        nn.init.zeros_(self.bn2.weight)  # So it starts as its shortcut (Goyal et al., 2017).
        self.downsample: nn.Module = nn.Identity()
        if halves:
            projection = nn.Conv2d(inputs, width, 1, stride, bias=False)
            self.downsample = nn.Sequential(projection, nn.BatchNorm2d(width))

    def forward(self, x: Tensor) -> Tensor:
        x = self.pool(x)
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return residual.add_(self.downsample(x)).relu_()


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)


class TopDownDecoder(nn.Module):
    """Three levels → one map at the finest, as in FPN (Lin et al., 2017)."""

    def __init__(self, widths: tuple[int, int, int], channels: int) -> None:
        super().__init__()
        fine, middle, deep = widths
        self.from_deep = conv_bn_relu(deep, middle, 1)
        self.from_middle = conv_bn_relu(middle, fine)
        self.from_fine = conv_bn_relu(fine, channels)

    def forward(self, levels: list[Tensor]) -> Tensor:
        x = levels[1] + interpolate(self.from_deep(levels[2]), scale_factor=2)
        x = levels[0] + interpolate(self.from_middle(x), scale_factor=2)
        return self.from_fine(x)
