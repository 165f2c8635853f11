import itertools

import numpy as np
import pytest
import shapely
from helpers import random_rectangles, shapely_iou, square

from rsrepro.boxes import vector
from rsrepro.boxes.corners import to_corners, to_rectangles
from rsrepro.boxes.detections import Detections
from rsrepro.boxes.iou import paired_iou
from rsrepro.boxes.nms import nms


def corner_error(first, second):
    """The furthest that a corner of `first` lies from every corner of `second`."""
    return np.linalg.norm(first[:, :, None] - second[:, None], axis=-1).min(axis=2).max()


def star_quadrilaterals(rng, count):
    """Simple quadrilaterals, about a third of them concave."""
    angles = np.arange(4) * np.pi / 2 + rng.uniform(-0.7, 0.7, (count, 4))
    points = rng.uniform(1, 30, (count, 4)) * np.exp(1j * angles)
    return np.stack([points.real, points.imag], axis=-1) + rng.uniform(0, 20, (count, 1, 2))


def test_the_documented_example():
    corners = np.array([[[1, 0], [3, 0], [3, 6], [1, 6]]])
    assert to_rectangles(corners)[0] == pytest.approx([2, 3, 6, 2, np.pi / 2])


def test_rectangles_have_shapelys_least_area_and_hold_their_corners(rng):
    corners = star_quadrilaterals(rng, 500)
    ours = shapely.polygons(to_corners(to_rectangles(corners)))
    theirs = shapely.oriented_envelope(shapely.polygons(corners))
    assert shapely.area(ours) == pytest.approx(shapely.area(theirs), rel=1e-7)
    assert shapely.covers(shapely.buffer(ours, 1e-7), shapely.polygons(corners)).all()


def test_corner_order_changes_nothing(rng):
    corners = np.concatenate([to_corners(random_rectangles(rng, 50)), [square(3, 4)]])
    others = corners + rng.uniform(-2, 2, (len(corners), 1, 2))
    for order in itertools.permutations(range(4)):
        assert np.array_equal(to_rectangles(corners[:, order]), to_rectangles(corners))
        assert paired_iou(corners[:, order], others) == pytest.approx(paired_iou(corners, others))


@pytest.mark.parametrize("shift", [0, 30_000])
def test_iou_agrees_with_shapely(rng, shift):
    rectangles = random_rectangles(rng, 1500, extent=30)
    slivers = rectangles * [1, 1, 10, 0.01, 1]
    on_grid = np.column_stack([rng.integers(1, 6, (1500, 4)), rng.integers(0, 4, 1500) * np.pi / 2])
    turned = rectangles + np.array([0, 0, 0, 0, np.pi])
    pairs = [
        (to_corners(rectangles), to_corners(rectangles[::-1])),
        (to_corners(rectangles), to_corners(turned)),
        (to_corners(rectangles), to_corners(rectangles + rng.normal(0, 1e-7, (1500, 5)))),
        (to_corners(rectangles), to_corners(rectangles * [1, 1, 0.5, 1, 1])),
        (to_corners(slivers), to_corners(slivers + rng.normal(0, 1e-4, (1500, 5)))),
        (to_corners(on_grid), to_corners(on_grid[::-1])),
        (star_quadrilaterals(rng, 1500), star_quadrilaterals(rng, 1500)),
    ]
    for first, second in pairs:
        expected = shapely_iou(first, second)
        assert expected.max() > 0.3
        assert np.abs(paired_iou(first + shift, second + shift) - expected).max() < 1e-6


def test_iou_by_hand():
    box = np.array([[154.4, 313.9, 55.4, 32.6, np.radians(50.9)]])
    turned = box + np.array([0, 0, 0, 0, np.pi])
    assert paired_iou(to_corners(box), to_corners(turned)) == pytest.approx([1])
    first = np.array([square(0, 0), square(0, 0), square(0, 0, 0)])
    second = np.array([square(5, 0), square(10, 0), square(0, 0, 0)])
    assert paired_iou(first, second) == pytest.approx([1 / 3, 0, 0])


@pytest.mark.parametrize("count", [0, 1, 700])
def test_nms_equals_the_greedy_rule(rng, count):
    corners = to_corners(random_rectangles(rng, count, extent=150))
    found = Detections(corners, rng.random(count), rng.integers(0, 2, count))
    kept = []
    for index in np.argsort(-found.scores):
        rivals = corners[[k for k in kept if found.labels[k] == found.labels[index]]]
        if not len(rivals) or shapely_iou(rivals, corners[index]).max() <= 0.2:
            kept.append(index)
    assert np.array_equal(nms(found, 0.2).scores, found.scores[kept])
    for most in (1, 30, len(kept) - 1, 10_000) if count > 1 else (1,):
        assert np.array_equal(nms(found, 0.2, most).scores, found.scores[kept[:most]])


def test_nms_looks_no_further_once_it_has_the_most_boxes(rng, monkeypatch):
    compared = []

    def counting(first, second):
        compared.append(len(first))
        return paired_iou(first, second)

    monkeypatch.setattr("rsrepro.boxes.nms.paired_iou", counting)
    corners = to_corners(random_rectangles(rng, 20_000, extent=1000))
    assert len(nms(Detections(corners, rng.random(20_000), np.zeros(20_000, int)), 0.5, 100)) == 100
    assert 0 < sum(compared) < 1000


def test_nms_of_one_large_pile(rng):
    corners = np.array(square(0, 0, 100)) + rng.uniform(0, 3, (20_000, 1, 2))
    scores = rng.random(20_000)
    assert nms(Detections(corners, scores, np.zeros(20_000, int)), 0.5).scores == [scores.max()]


def test_vector_code_by_hand():
    # An 8 × 6 box along x. D is (4, −3) from the centre and E is (4, 3): cos = (16 − 9) / 25.
    code = vector.encode(np.array([[10, 20, 8, 6, 0]]))
    assert code[0] == pytest.approx([10, 20, 4, 3, 1, 7 / 25])
    assert vector.decode(code)[0, :2] == pytest.approx(np.array([[14, 17], [14, 23]]))


def test_vector_code_returns_any_rectangle(rng):
    special = [
        [5, 7, length, width, angle + nudge]
        for length, width in [(10, 10), (10, 10 - 1e-7), (500, 0.05), (8, 6), (1e-2, 1e-3)]
        for angle in [*np.arange(8) * np.pi / 4, np.arctan2(6, 8), np.arctan2(8, 6)]
        for nudge in (0, 1e-12, -1e-12, 1e-6)
    ]
    corners = to_corners(np.vstack([random_rectangles(rng, 2000), special]))
    codes = vector.encode(to_rectangles(corners))
    assert corner_error(corners, vector.decode(codes)) < 1e-6
    assert (codes[:, 2:4] >= 0).all()
    assert ((codes[:, 5] >= 0) & (codes[:, 5] < 1)).all()


def test_a_square_has_rho_0_s_0_and_d_off_the_y_axis():
    angles = np.radians(np.arange(0, 180, 5))
    codes = vector.encode(np.array([[0, 0, 4, 4, angle] for angle in angles]))
    assert not codes[:, 4:].any()
    assert codes[:, 2].min() > 0.1
