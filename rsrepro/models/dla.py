"""DLAs: DLA-34 (Yu et al., 2018) without its last level, as in VR-CenterNet (section 3.4.1)."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn
from torch.nn.functional import interpolate
lazy import timm

from rsrepro.models.layers import LastThreeMaps, conv_bn_relu

_LEVELS = ("base_layer", "level0", "level1", "level2", "level3", "level4")


@dataclass(frozen=True)
class DLAs:
    imagenet_weights: ClassVar[str] = "dla34.in1k"
    deepest_stride: ClassVar[int] = 16
    stride: ClassVar[int] = 4
    channels: ClassVar[int] = 64
    deepest_channels: ClassVar[int] = 256
    folds_batch_norms: ClassVar[bool] = False

    def build(self) -> tuple[LastThreeMaps, nn.Module]:
        return DLAsLevels(), AggregatingDecoder()


class DLAsLevels(LastThreeMaps):
    """(B, 3, H, W) → maps of 64, 128 and 256 channels at strides 4, 8 and 16."""

    def __init__(self) -> None:
        dla34 = timm.create_model("dla34")
        super().__init__({name: dla34.get_submodule(name) for name in _LEVELS})
        # Each block starts as its shortcut (Goyal et al., 2017), which helps short schedules.
        for block in self.modules():
            if isinstance(block, timm.models.dla.DlaBasic):
                nn.init.zeros_(block.bn2.weight)


class Aggregation(nn.Module):
    """One node of iterative deep aggregation: project a coarse map, enlarge it, add, convolve."""

    def __init__(self, coarse_channels: int, channels: int) -> None:
        super().__init__()
        self.project = conv_bn_relu(coarse_channels, channels)
        self.node = conv_bn_relu(channels, channels)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        enlarged = interpolate(self.project(coarse), size=fine.shape[2:], mode="bilinear")
        return self.node(fine + enlarged)


class AggregatingDecoder(nn.Module):
    """Three levels → 64 channels at stride 4.

    The paper gives no details. This is the tree of Objects as Points (Zhou et al., 2019) over
    three levels, with plain convolutions and fixed bilinear enlargement.
    """

    def __init__(self) -> None:
        super().__init__()
        self.deep_into_middle = Aggregation(256, 128)
        self.middle_into_fine = Aggregation(128, 64)
        self.merged_into_fine = Aggregation(128, 64)
        self.merged_into_output = Aggregation(128, 64)
        self.deep_into_output = Aggregation(256, 64)

    def forward(self, levels: list[Tensor]) -> Tensor:
        fine, middle, deep = levels
        merged = self.deep_into_middle(middle, deep)
        fine = self.merged_into_fine(self.middle_into_fine(fine, middle), merged)
        return self.deep_into_output(self.merged_into_output(fine, merged), deep)
