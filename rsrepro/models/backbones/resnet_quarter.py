"""ImageNet's ResNet-18 as the start of a network that shares its weights between turns.

Such a network has a quarter as many patterns as channels. So each layer takes the ResNet's
strongest channels, by their BatchNorm gains, as the first of each four.
"""

from collections.abc import Mapping

from torch import Tensor
from torch.nn.functional import avg_pool2d

from rsrepro.models.turns import TURNS

# Of a random kernel's norm. Noise stays under ImageNet's kernels, to mix the four turns.
_IMAGENET, _NOISE = 1.5, 0.4


def quarter_of(resnet: Mapping[str, Tensor], own: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """New values for the stem and each stage's first block, from two state dicts."""

    def strongest(gains: Tensor, layer: str) -> Tensor:
        return gains.float().abs().topk(len(own[f"{layer}.weight"]) // TURNS).indices

    def kernels(layer: str) -> Tensor:
        return resnet[f"{layer}.weight"].float()

    used = kernels("layer1.0.conv1").movedim(1, 0).flatten(1).norm(dim=1)
    inputs = strongest(resnet["bn1.weight"] * used, "conv1")
    chosen = {"conv1": avg_pool2d(kernels("conv1")[inputs], 2, stride=1)}  # From 7×7 to 6×6.
    for block in ("layer1.0", "layer2.0", "layer3.0"):
        hidden = strongest(resnet[f"{block}.bn1.weight"], f"{block}.conv1")
        chosen[f"{block}.conv1"] = kernels(f"{block}.conv1")[hidden][:, inputs]
        if f"{block}.downsample.0.weight" in own:
            outputs = strongest(resnet[f"{block}.bn2.weight"], f"{block}.conv2")
            chosen[f"{block}.downsample.0"] = kernels(f"{block}.downsample.0")[outputs][:, inputs]
            inputs = outputs
        chosen[f"{block}.conv2"] = kernels(f"{block}.conv2")[inputs][:, hidden]
    return {f"{name}.weight": _laid_over(own[f"{name}.weight"], x) for name, x in chosen.items()}


def _laid_over(random: Tensor, kernels: Tensor) -> Tensor:
    norms = kernels.flatten(1).norm(dim=1).clamp(min=1e-12).view(-1, 1, 1, 1)
    kernels = kernels / norms * random.flatten(1).norm(dim=1).mean() * _IMAGENET
    if random.shape[1] % TURNS:  # The stem, whose inputs are colours.
        return kernels.repeat_interleave(TURNS, dim=0)
    weight = _NOISE * random
    weight[::TURNS, ::TURNS] += kernels
    return weight
