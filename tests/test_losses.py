import math

import numpy as np
import pytest
import torch

from rsrepro.losses.focal import HeatmapFocalLoss
from rsrepro.losses.vector import axis_fade, direction_loss, offset_loss, size_loss, slender_weight
from rsrepro.models.codes.vector import VectorCode, mean_slender_weight

T = torch.tensor


def test_focal_loss_by_hand():
    logits = torch.logit(T([0.8, 0.5, 0.1, 0.5]))
    # 0.2²·ln 0.8 + 0.5⁴·0.5²·ln 0.5 + 0.1²·ln 0.9 + 0.5²·ln 0.5
    # = −(0.0089257 + 0.0108304 + 0.0010536 + 0.1732868), times −0.25 over two objects.
    loss = HeatmapFocalLoss()(logits, T([1, 0.5, 0, 1]), objects=2)
    assert loss.item() == pytest.approx(0.0242621, rel=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_focal_loss_stays_finite_in_half_precision(dtype):
    logits = T([-200, 200, -200, 200], dtype=dtype, requires_grad=True)
    loss = HeatmapFocalLoss()(logits, T([1.0, 0, 0, 1]), objects=2)
    loss.backward()
    assert loss.item() == pytest.approx(0.25 * 400 / 2)
    assert logits.grad.isfinite().all()


def test_offset_loss_by_hand():
    # Errors of (0.1, 0.2, 0.2) and (0.3, 0.4, 0) have norms 0.3 and 0.5.
    predicted, true = T([[0.6, 0.7, 0.3], [0.3, 0.4, 0.9]]), T([[0.5, 0.5, 0.5], [0, 0, 0.9]])
    assert offset_loss(predicted, true).item() == pytest.approx(0.4)


def test_size_loss_by_hand():
    predicted, true = T([[4.0, 6], [5, 12]]), T([[1.0, 2], [0, 0]])
    assert size_loss(predicted, true, 1.0).item() == pytest.approx((5 + 13) / 2)
    weights = slender_weight(T([0, math.log(2.4)]))  # 0.5 and 1.2.
    assert size_loss(predicted, true, weights).item() == pytest.approx((2.5 + 15.6) / 2)


def test_direction_loss_by_hand():
    # η is 1 on the diagonal, 0 on an axis, and one half where the disparity is 0.7.
    root = math.sqrt(0.7)
    uv = T([[3, 3], [5, 0], [1 + root, 1 - root]])
    assert axis_fade(uv).tolist() == pytest.approx([1, 0, 0.5], abs=1e-5)
    loss = direction_loss(torch.logit(T([0.8, 0.01, 0.75])), T([1.0, 1, 0]), uv)
    assert loss.item() == pytest.approx((0.2231436 + 0.5 * 1.3862944) / 3, rel=1e-4)


def test_a_perfect_prediction_has_a_zero_gradient():
    predicted = torch.ones(2, 2, requires_grad=True)
    size_loss(predicted, torch.ones(2, 2), 1.0).backward()
    assert predicted.grad.tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize(("ws", "weight"), [(1.0, 1), (1.2, 1.2), ("slender", 1.1127705)])
def test_the_weights_of_equation_13(ws, weight):
    outputs = {"offset": torch.zeros(1, 3), "size": T([[6.0, 7]]), "direction": torch.zeros(1, 1)}
    losses = VectorCode(ws).losses(outputs, T([[0.1, 0.5, 3, 3, 1, 0.8]]))
    expected = {"offset": 1.3 * 0.5, "size": 0.4 * 5 * weight, "direction": 0.7 * math.log(2)}
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected)


def test_mean_ws_by_hand():
    # A square has ρ = 0, and a 3 × 1 box has ρ = 0.8: (0.5 + 1.1128) / 2.
    assert mean_slender_weight(np.array([[0, 0, 2, 2, 0], [0, 0, 3, 1, 1]])) == 0.806
