"""Small parts that several networks share."""

from collections.abc import Mapping

from torch import Tensor, nn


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


def conv_bn_relu(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    padding = kernel // 2 * dilation
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
