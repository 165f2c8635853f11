"""VR-CenterNet's losses on the vector code (eq. 7, 8 and 10 to 12).

Each takes one row for each object, and is 0 where there are none. The paper calls eq. 10 and 11
squared errors but prints Euclidean norms; we follow the print. Ws and η are per object, from the
true box.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits


def slender_weight(rho: Tensor) -> Tensor:
    """Ws = ½·exp(ρ) (eq. 11): 0.5 for a square, up to 1.36 for a line."""
    return 0.5 * torch.exp(rho)


def axis_fade(uv: Tensor) -> Tensor:
    """η (eq. 7, 8), from (N, 2): near 0 where CD lies close to an axis, and near 1 elsewhere."""
    u, v = uv.unbind(dim=1)
    disparity = ((u - v) / (u + v).clamp(min=1e-12)) ** 2
    return torch.sigmoid(-100 * (disparity - 0.7))


def offset_loss(predicted: Tensor, true: Tensor) -> Tensor:
    """Eq. 10, from (N, 3) rows of dx, dy and ρ."""
    return _mean(_distance(predicted, true))


def size_loss(predicted: Tensor, true: Tensor, weight: Tensor | float) -> Tensor:
    """Eq. 11, from (N, 2) rows of u and v, in cells of the output map."""
    return _mean(weight * _distance(predicted, true))


def direction_loss(logits: Tensor, s: Tensor, uv: Tensor) -> Tensor:
    """Eq. 12, with the minus sign that it lacks in print."""
    entropy = binary_cross_entropy_with_logits(logits.float(), s, reduction="none")
    return _mean(axis_fade(uv) * entropy)


def _distance(predicted: Tensor, true: Tensor) -> Tensor:
    # Unlike a square root of squares, this has a zero gradient where the error is zero.
    return torch.linalg.vector_norm(predicted.float() - true, dim=1)


def _mean(per_object: Tensor) -> Tensor:
    return per_object.sum() / max(len(per_object), 1)
