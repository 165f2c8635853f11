"""DLAs: DLA-34 (Yu et al., 2018) without its last level, as in VR-CenterNet (section 3.4.1)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import Tensor, nn
from torch.nn.functional import interpolate
lazy import timm

from rsrepro.errors import InputError
from rsrepro.models.backbones.adaptive import SA
from rsrepro.models.backbones.context import gc, gc_sal
from rsrepro.models.layers import LastThreeMaps, conv_bn_relu

_LEVELS = ("base_layer", "level0", "level1", "level2", "level3", "level4")


@dataclass(frozen=True)
class DLAs:
    """`activation` is that of the basic blocks. The output passes a residual convolution for each
    of `dilations`, which the paper only proposes, and then the `context` block. `width` is the
    first level's channels, and all others are in proportion.
    """

    activation: Literal["relu", "sa", "sa_as_printed"] = "relu"
    context: Literal["gc", "gc_sal"] | None = None
    dilations: tuple[int, ...] = ()
    width: int = 16

    imagenet_weights: ClassVar[str] = "dla34.in1k"
    deepest_stride: ClassVar[int] = 16
    stride: ClassVar[int] = 4
    stacks: ClassVar[int] = 1
    folds_batch_norms: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.activation not in ("relu", "sa", "sa_as_printed"):
            raise InputError(
                f'activation is {self.activation!r}. Give "relu", "sa" or "sa_as_printed".'
            )
        if self.context not in (None, "gc", "gc_sal"):
            raise InputError(f'context is {self.context!r}. Give "gc", "gc_sal" or None.')

    @property
    def channels(self) -> int:
        return 4 * self.width

    @property
    def deepest_channels(self) -> int:
        return 16 * self.width

    @property
    def normalises_pooled_maps(self) -> bool:
        return self.activation != "relu" or self.context == "gc_sal"

    def build(self) -> tuple[LastThreeMaps, nn.Module]:
        decoder = AggregatingDecoder(self.channels)
        for index, dilation in enumerate(self.dilations):
            decoder.refine.add_module(f"dilated{index}", Dilated(self.channels, dilation))
        if self.context:
            block = gc if self.context == "gc" else gc_sal
            decoder.refine.add_module(self.context, block(self.channels))
        return DLAsLevels(self.activation, self.width), decoder


class DLAsLevels(LastThreeMaps):
    """(B, 3, H, W) → maps at strides 4, 8 and 16, with 64, 128 and 256 channels at full width."""

    def __init__(self, activation: str = "relu", width: int = DLAs.width) -> None:
        # The last level is dropped, so it is built with one channel and not 512.
        dla34 = timm.create_model("dla34", channels=[*(width * 2**i for i in range(5)), 1])
        super().__init__({name: dla34.get_submodule(name) for name in _LEVELS})
        for name, block in list(self.named_modules()):
            if isinstance(block, timm.models.dla.DlaBasic):
                # It starts as its shortcut (Goyal et al., 2017), which helps short schedules.
                nn.init.zeros_(block.bn2.weight)
                if activation != "relu":
                    self.set_submodule(name, SAB(block, activation == "sa_as_printed"))

    def from_timm(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """SA's own weights stay as they are."""
        fresh = {key: value for key, value in self.state_dict().items() if ".sa_" in key}
        return super().from_timm({**state, **fresh})


class SAB(nn.Module):
    """timm's basic block with an SA for each of its two ReLUs (VR-CenterNet, figure 5)."""

    def __init__(self, block: timm.models.dla.DlaBasic, as_printed: bool) -> None:
        super().__init__()
        self.conv1, self.bn1, self.conv2, self.bn2 = block.conv1, block.bn1, block.conv2, block.bn2
        self.sa_inner, self.sa_outer = (SA(block.bn2.num_features, as_printed) for _ in range(2))

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        residual = self.bn2(self.conv2(self.sa_inner(self.bn1(self.conv1(x)))))
        return self.sa_outer(residual.add_(x if shortcut is None else shortcut))


class Dilated(nn.Module):
    """Widens what one map sees, and keeps what it saw, as in YOLOF (Chen et al., 2021)."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.branch = conv_bn_relu(channels, channels, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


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
    """Three levels → the finest one's `channels` at stride 4.

    The paper gives no details. This is the tree of Objects as Points (Zhou et al., 2019) over
    three levels, with plain convolutions and fixed bilinear enlargement.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        fine, middle, deep = channels, 2 * channels, 4 * channels
        self.deep_into_middle = Aggregation(deep, middle)
        self.middle_into_fine = Aggregation(middle, fine)
        self.merged_into_fine = Aggregation(middle, fine)
        self.merged_into_output = Aggregation(middle, fine)
        self.deep_into_output = Aggregation(deep, fine)
        self.refine = nn.Sequential()

    def forward(self, levels: list[Tensor]) -> Tensor:
        fine, middle, deep = levels
        merged = self.deep_into_middle(middle, deep)
        fine = self.merged_into_fine(self.middle_into_fine(fine, middle), merged)
        return self.refine(self.deep_into_output(self.merged_into_output(fine, merged), deep))
