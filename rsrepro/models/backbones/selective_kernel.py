"""The selective-kernel unit (Li et al., 2019), as SK-YOLOv3 uses it (section 3.2)."""

import math

import torch
from torch import Tensor, nn

from rsrepro.models.layers import conv_bn_relu


class SelectiveKernel(nn.Module):
    """A 3×3 and a "5×5" branch, mixed channel by channel in shares that follow the input.

    The second branch is 3×3 with a dilation of 2. Both have `groups` groups, or as many of those
    as the channels allow.
    """

    def __init__(
        self, inputs: int, outputs: int, groups: int = 32, reduction: int = 16, least: int = 32
    ) -> None:
        super().__init__()
        groups, hidden = math.gcd(groups, inputs, outputs), max(outputs // reduction, least)
        self.near = conv_bn_relu(inputs, outputs, groups=groups)
        self.far = conv_bn_relu(inputs, outputs, dilation=2, groups=groups)
        self.squeeze = conv_bn_relu(outputs, hidden, kernel=1)
        self.select = nn.Conv2d(hidden, 2 * outputs, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        near = self.near(x)
        if self.training and x.is_cpu:
            # In bf16, oneDNN gets a grouped, dilated convolution's weight gradient wrong.
            with torch.autocast("cpu", enabled=False):
                far = self.far(x.to(self.select.weight.dtype)).to(near.dtype)
        else:
            far = self.far(x)
        pooled = near.mean((2, 3), keepdim=True) + far.mean((2, 3), keepdim=True)
        logits = self.select(self.squeeze(pooled)).chunk(2, dim=1)
        # A softmax across two branches is the sigmoid of their difference.
        return torch.lerp(far, near, (logits[0] - logits[1]).sigmoid())
