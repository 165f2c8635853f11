"""Small parts that several networks share."""

import math
from collections.abc import Mapping

from torch import Tensor, nn

from rsrepro.errors import InputError

FIRST_LOGIT = math.log(0.01 / 0.99)  # At 1%, the background does not swamp the early steps.
FIRST_GAIN = 0.1  # Of a residual branch, so that a deep network starts close to its shortcuts.


class LastThreeMaps(nn.Module):
    """Layers in a row, under timm's names for them so that its checkpoints load as they are."""

    def __init__(self, layers: dict[str, nn.Module]) -> None:
        super().__init__()
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = [x := layer(x) for layer in self.children()]
        return maps[-3:]

    def from_timm(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The tensors to take from timm's state dict. Raises KeyError if it lacks one."""
        # Older checkpoints lack BatchNorm's step counter, which holds nothing learnt.
        return {key: state[key] for key in self.state_dict() if "num_batches_tracked" not in key}


def check_batches(size: int, batch: int, deepest_stride: int, sees_pooled_maps: bool) -> None:
    """Raise InputError for batches that a backbone cannot train on."""
    if size % deepest_stride:
        raise InputError(f"The input size is {size}. Make it a multiple of {deepest_stride}.")
    if batch < 2 and (size == deepest_stride or sees_pooled_maps):
        raise InputError("BatchNorm would see a single value. Raise the batch.")


def conv_bn_relu(
    inputs: int, outputs: int, kernel: int = 3, dilation: int = 1, groups: int = 1, stride: int = 1
) -> nn.Sequential:
    padding = kernel // 2 * dilation
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
