"""Weights that are shared between the four quarter turns (p4 convolutions: Cohen, Welling, 2016).

Seen from above, the ground has no upright. So channels come in fours, which look for one pattern
at each quarter turn, and whatever one of them learns the other three learn too. The layers stay
plain convolutions: they start symmetric, and their gradients are kept so.
"""

from functools import partial

import torch
from torch import Tensor, nn

TURNS = 4


def share_turns(weight: nn.Parameter, kernel: int | None = None) -> None:
    """Tie a (C,) or (C, inputs, k, k) weight, or a linear layer's over a `kernel`-wide patch."""
    places = torch.arange(weight.numel()).view(weight.shape)
    if kernel:
        places = places.view(len(weight), kernel, kernel, -1).permute(0, 3, 1, 2)
    turned = [places]
    for _ in range(TURNS - 1):
        turned.append(_turned(turned[-1]))
    # Row t holds each place after t turns. A column is one shared value, and is listed once.
    shared = torch.stack(turned).flatten(1)
    shared = shared[:, shared[0] == shared.amin(dim=0)]
    source = torch.empty(weight.numel(), dtype=torch.int64)
    source[shared] = torch.arange(shared.shape[1])
    with torch.no_grad():
        weight.copy_(weight.flatten()[shared[0]][source].view(weight.shape))
    weight.register_hook(partial(_mean_of_shared, {"cpu": (shared.flatten(), source)}))


def _turned(weight: Tensor) -> Tensor:
    """Each kernel turned by a quarter, with each channel moved to the next of its four."""
    for axis in range(min(weight.ndim, 2)):
        if weight.shape[axis] % TURNS == 0:  # Not the image's three colours.
            weight = weight.unflatten(axis, (-1, TURNS)).roll(1, axis + 1).flatten(axis, axis + 1)
    return weight.rot90(1, (2, 3)) if weight.ndim > 1 else weight


def _mean_of_shared(indices: dict[str, tuple[Tensor, ...]], gradient: Tensor) -> Tensor:
    device = str(gradient.device)
    if device not in indices:
        indices[device] = tuple(index.to(device) for index in indices["cpu"])
    shared, source = indices[device]
    means = gradient.flatten().index_select(0, shared).view(TURNS, -1).mean(dim=0)
    return means.index_select(0, source).view(gradient.shape)
