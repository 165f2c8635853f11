"""ResNet-18 (He et al., 2016) without its last stage, under a top-down decoder."""

from dataclasses import dataclass
from typing import ClassVar

from timm.models.resnet import BasicBlock, ResNet
from torch import Tensor, nn
from torch.nn.functional import interpolate

from rsrepro.models.layers import LastThreeMaps, conv_bn_relu

_LAYERS = ("conv1", "bn1", "act1", "maxpool", "layer1", "layer2", "layer3")


@dataclass(frozen=True)
class ResNetTrunk:
    """The defaults fit ImageNet's weights. `width` is the first stage's; `channels`, the map's.

    `light_stem` folds each 4×4 block of pixels into channels before the first convolution
    (TResNet: Ridnik et al., 2021), which spares the map at stride 2, the largest in memory.
    """

    width: int = 64
    blocks: tuple[int, int, int] = (2, 2, 2)
    light_stem: bool = False
    channels: int = 64

    imagenet_weights: ClassVar[str] = "resnet18.a1_in1k"
    deepest_stride: ClassVar[int] = 16
    stride: ClassVar[int] = 4
    folds_batch_norms: ClassVar[bool] = True

    def build(self) -> tuple[nn.Module, nn.Module]:
        widths = (self.width, 2 * self.width, 4 * self.width)
        # timm's deep stem is the one whose width can be set. The fourth stage is thrown away.
        stem = "deep" if self.light_stem else ""
        resnet = ResNet(
            BasicBlock,  # type: ignore[arg-type]
            (*self.blocks, 1),
            channels=(*widths, 1),
            stem_type=stem,
            stem_width=self.width // 2,
        )
        layers = {name: resnet.get_submodule(name) for name in _LAYERS}
        if self.light_stem:
            convolution = nn.Conv2d(3 * 4 * 4, self.width, 3, padding=1, bias=False)
            layers["conv1"] = nn.Sequential(nn.PixelUnshuffle(4), convolution)
            del layers["maxpool"]
        return LastThreeMaps(layers), TopDownDecoder(widths, self.channels)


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
