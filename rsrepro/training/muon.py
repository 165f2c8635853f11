"""Muon (Jordan et al., 2024), which learns more from each step of a short run than AdamW does.

PyTorch's own takes no convolutions, and always multiplies in bf16, which most processors lack.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_LEAST_SIDE = 16
_USUAL_WEIGHT = 0.075  # A layer whose first weights are larger steps further in proportion.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.AdamW):
    """Steps each hidden layer's weights along their orthogonalised momentum, and the rest by AdamW.

    Steps are scaled to the size of AdamW's (Liu et al., 2025), so one learning rate serves both.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # In fp16, the scaler must then unscale the gradients itself, and skip those that overflow.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None and min(len(weight), weight[0].numel()) >= _LEAST_SIDE:
                by_shape[weight.shape].append(weight)
        for weights in by_shape.values():
            steps = orthogonalised(torch.stack([self._nesterov(weight) for weight in weights]))
            rate = group["lr"] * 0.2 * max(steps.shape[1:]) ** 0.5
            for weight, step in zip(weights, steps, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                target = _channels_last(weight)
                target.addcmul_(step.reshape(target.shape), self.state[weight]["gain"], value=-rate)
        return super().step(closure)

    def _nesterov(self, weight: Tensor) -> Tensor:
        """The look-ahead momentum as a matrix. Takes the gradient, so that AdamW passes it by."""
        gradient, weight.grad = weight.grad, None
        assert gradient is not None
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
            state["gain"] = (weight.square().mean().sqrt() / _USUAL_WEIGHT).clamp(min=1)
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        return _channels_last(gradient.lerp_(momentum, _MOMENTUM)).flatten(1)


def _channels_last(weight: Tensor) -> Tensor:
    """A view in the order of its memory, so that flattening copies nothing."""
    return weight.movedim(1, -1)


def orthogonalised(matrices: Tensor) -> Tensor:
    """(B, M, N) with their singular vectors kept, and their larger singular values near 1.

    Four Newton–Schulz iterations, two at a time on the small Gram matrix. bf16 is too coarse for
    more at a time.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(2):
        gram = x @ x.mT
        first = _iteration(gram)
        x = _iteration(first @ gram @ first) @ first @ x
    return x


def _iteration(gram: Tensor) -> Tensor:
    """The factor by which one iteration multiplies a matrix that has this Gram matrix."""
    a, b, c = _NEWTON_SCHULZ
    factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal(dim1=1, dim2=2).add_(a)
    return factor
