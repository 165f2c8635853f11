"""Detecting in 8-bit integers, which an x86 processor multiplies twice as fast as floats."""

import torch
from torch import Tensor, nn

from rsrepro.training.hardware import Hardware

# Without VNNI, pairs of products are summed in 16 bits, which inputs up to 255 would overflow.
# Taking that bit from the weights instead costs more AP.
_HIGHEST = 127
_HALF, _TINY = torch.tensor(0.5), 1e-12
_AS_FLOATS = 1.0, 0, torch.float32, "none", (), ""  # The output's scale, zero, type and activation.


def gains_from_int8(hardware: Hardware) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    is_slow = not hardware.on_gpu and hardware.precision == torch.float32
    return is_slow and is_x86 and torch.backends.mkldnn.is_available()


def quantise(model: nn.Module) -> None:
    """Replace each 3×3 convolution of the fast recipe's network that follows a ReLU."""
    for name, layer in list(model.named_modules()):
        is_stem = name.startswith("backbone.conv1")
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3) and not is_stem:
            model.set_submodule(name, Int8Conv(layer))


class Int8Conv(nn.Module):
    """For inputs from 0 up. Each is scaled by its own highest value, so none is ever clipped."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        weight = conv.weight.detach().contiguous()
        steps = weight.abs().amax(dim=(1, 2, 3)).clamp(min=_TINY) / _HIGHEST
        rounded = (weight / steps.view(-1, 1, 1, 1)).round().to(torch.int8)
        self.geometry = conv.stride, conv.padding, conv.dilation, conv.groups
        usual_input = [1, conv.in_channels, 64, 64]
        packed = torch.ops.onednn.qconv_prepack(rounded, steps, 1.0, 0, *self.geometry, usual_input)
        bias = None if conv.bias is None else conv.bias.detach()
        self.weights = packed, steps, torch.zeros(len(steps), dtype=torch.int64), bias

    def forward(self, x: Tensor) -> Tensor:
        # `max` would copy a channels-last map, and a direct cast to uint8 is not vectorised.
        step = max(x.amax().item(), _TINY) / _HIGHEST
        rounded = torch.add(_HALF, x, alpha=1 / step).to(torch.int8).view(torch.uint8)
        return torch.ops.onednn.qconv_pointwise(
            rounded, step, 0, *self.weights, *self.geometry, *_AS_FLOATS
        )
