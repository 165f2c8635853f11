"""YOLOv3, its selective kernels, anchors and balance factor, and its rivals."""

from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from helpers import image_of, needs_cuda, overfitted, shapely_iou, square
from timm.layers import SelectiveKernel as TimmSelectiveKernel
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import sigmoid_focal_loss

from rsrepro.boxes.anchors import fit_anchors, mean_best_iou, settle, shape_iou
from rsrepro.boxes.corners import from_bounds
from rsrepro.data.views import View, Views
from rsrepro.errors import InputError
from rsrepro.losses.balance import BalancedBCE
from rsrepro.models.anchored.on_darknet import above
from rsrepro.models.anchored.rcnn import RFCN, FasterRCNN, PositionSensitive
from rsrepro.models.anchored.ssd import SSD
from rsrepro.models.anchored.yolo import IGNORED, YOLOv3
from rsrepro.models.backbones.darknet import Darknet53
from rsrepro.models.backbones.selective_kernel import SelectiveKernel
from rsrepro.papers import balance_factor, sk_yolov3
from rsrepro.papers.yolov3 import rivals
from rsrepro.report.layers import selective_kernels

NINE = ((6, 6), (8, 12), (12, 8), (16, 16), (16, 28), (28, 16), (36, 36), (30, 56), (56, 30))
TINY = Darknet53(width=2, groups=2)
YOLO = YOLOv3(NINE, backbone=TINY)
DETECTORS = {
    "yolo": YOLO,
    "sk": replace(YOLO, backbone=replace(TINY, selective=True)),
    "ssd": SSD((0.2, 0.6), backbone=TINY),
    "faster_rcnn": FasterRCNN((12, 40), 16, 16, 3, backbone=TINY),
    "rfcn": RFCN((12, 40), 16, 16, 3, backbone=TINY),
}


def view_of(edges, labels, side=64):
    edges, pixels = np.reshape(edges, (-1, 4)), np.zeros((side, side, 3), np.uint8)
    for (left, top, right, bottom), label in zip(edges.astype(int), labels, strict=True):
        pixels[top:bottom, left:right, label] = 255
    return View(pixels, from_bounds(edges.astype(float)), np.array(labels, dtype=np.int64))


def batch_of(config, views):
    return torch.from_numpy(np.stack([v.pixels for v in views])), config.targets(views, 2)


def test_the_full_network_has_its_published_size():
    with torch.device("meta"):
        model = YOLOv3(NINE).build(80)
        grids = model.heads(model.backbone(torch.empty(1, 3, 416, 416)))
    assert sum(weight.numel() for weight in model.parameters()) == 61_949_149
    assert [tuple(grid.shape[1:]) for grid in grids] == [(255, n, n) for n in (52, 26, 13)]
    with torch.no_grad():
        boxes = YOLO.build(1).eval().predictions(torch.zeros(1, 416, 416, 3, dtype=torch.uint8))[1]
    assert boxes.shape == (1, 10_647, 4)


def test_the_layer_table_is_the_papers():
    assert selective_kernels()[["layers", "output"]].to_numpy().tolist() == [
        ["3", "208×208×64"],
        ["7, 10", "104×104×128"],
        ["14, 17, 20, 23, 26, 29, 32, 35", "52×52×256"],
        ["39, 42, 45, 48, 51, 54, 57, 60", "26×26×512"],
        ["64, 67, 70, 73", "13×13×1024"],
    ]


def test_timm_weights_give_timm_features_and_fill_all_but_the_sk_units():
    theirs, x = timm.create_model("darknet53").eval(), torch.randn(1, 3, 64, 64)
    for layer in theirs.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.3, 0.6)  # timm starts each block at zero.
    with torch.device("meta"):
        ours, selective = Darknet53().build().eval(), Darknet53(selective=True).build()
    ours.load_state_dict(ours.from_timm(theirs.state_dict()), strict=False, assign=True)
    with torch.no_grad():
        assert torch.allclose(ours(x)[-1], theirs.forward_features(x), rtol=1e-4, atol=1e-9)
    filled = set(selective.from_timm(theirs.state_dict()))
    assert filled == {key for key in ours.from_timm(theirs.state_dict()) if ".conv2." not in key}


def test_the_sk_unit_is_timms():
    ours = SelectiveKernel(32, 64, groups=32).eval()
    theirs = TimmSelectiveKernel(32, 64, groups=32, rd_channels=32, split_input=False).eval()
    for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        other.data.copy_(own.data.normal_(std=0.3))
    x = torch.randn(2, 32, 9, 9)
    assert torch.allclose(ours(x), theirs(x), atol=1e-5)


def test_assignment_by_hand():
    targets = YOLO.targets([view_of([], []), view_of([26, 13, 56, 27], [1])], 2)
    # 30×14 is likest 28×16: the middle grid's last anchor, at row 1 and column 2 of four.
    assert targets["places"].tolist() == [252 + 192 + (1 * 4 + 2) * 3 + 2]
    expected = [41 / 16 - 2, 20 / 16 - 1, np.log(30 / 28), np.log(14 / 16)]
    assert targets["offsets"][0].tolist() == pytest.approx(expected)


def test_by_size_gives_the_published_anchors_their_published_grids():
    widths, heights = (
        (10, 16, 33, 30, 62, 59, 116, 156, 373),
        (13, 30, 23, 61, 45, 119, 90, 198, 326),
    )
    published = YOLOv3(tuple(zip(widths, heights, strict=True)), by_size=True)
    assert published.grids.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_with_four_stages_every_grid_is_twice_as_fine():
    config = replace(YOLO, backbone=replace(TINY, stages=4))
    images, targets = batch_of(config, [view_of([26, 13, 56, 27], [1])])
    # 28×16 is the middle grid's last anchor, at row 2 and column 5 of eight.
    assert targets["places"].tolist() == [768 + (2 * 8 + 5) * 3 + 2]
    model = config.build(2).eval()
    model.heads.register_forward_hook(lambda _, __, grids: [0 * grid for grid in grids])
    boxes = model.predictions(images)[1]
    assert boxes[0, targets["places"]].tolist() == [[44 - 14, 20 - 8, 44 + 14, 20 + 8]]


def test_by_size_keeps_small_anchors_on_the_finest_grid():
    targets = replace(YOLO, by_size=True).targets([view_of([26, 13, 56, 27], [1])], 2)
    # All nine are under 42 px. 28×16 is the sixth, at row 2 and column 5 of eight.
    assert targets["places"].tolist() == [(2 * 8 + 5) * 9 + 5]


@pytest.mark.parametrize(
    ("anchors", "by_size", "per_cell"),
    [
        (NINE, False, (3, 3, 3)),
        ((*NINE, (40, 60), (60, 40), (60, 60)), False, (4, 4, 4)),
        (((50, 40), *NINE, (40, 60), (60, 60)), True, (9, 3, 0)),
        (((90, 90), (30, 24), (8, 6)), True, (2, 0, 1)),
    ],
)
def test_perfect_outputs_cost_nothing_and_decode_to_the_objects(rng, anchors, by_size, per_cell):
    config = replace(YOLO, anchors=anchors, by_size=by_size)
    centres = rng.permutation(np.mgrid[:3, :3].reshape(2, 9).T)
    centres, halves = (
        32 * (centres + rng.uniform(0.1, 0.9, (9, 2))),
        rng.uniform(2, 30, (9, 1)) * [1, 0.8],
    )
    view = view_of(np.hstack([centres - halves, centres + halves]), rng.integers(2, size=9), 96)
    model, (images, targets) = config.build(2), batch_of(config, [view])
    own = model.heads(model.backbone(model.normalise(images.repeat(2, 1, 1, 1))))
    shapes = [(n, n, 7 * count) for n, count in zip((12, 6, 3), per_cell, strict=True) if count]
    assert [grid.permute(0, 2, 3, 1).shape[1:] for grid in own] == shapes
    sizes = np.prod(shapes, axis=1).tolist()
    raw = torch.full((sum(sizes) // 7, 7), -30.0)
    raw[targets["places"], :4] = torch.cat(
        [targets["offsets"][:, :2].logit(), targets["offsets"][:, 2:]], 1
    )
    raw[targets["places"], 4] = raw[targets["places"], 5 + targets["labels"]] = 30
    parts = zip(raw.flatten().split(sizes), shapes, strict=True)
    grids = [part.view(1, *shape).permute(0, 3, 1, 2) for part, shape in parts]
    model.heads.register_forward_hook(lambda *_: grids)
    assert sum(model(images, targets).values()) < 1e-6
    found = model.detect(images, 0.5)[0]
    order = [np.argsort(boxes.corners[:, 0, 0]) for boxes in (found, view)]
    assert shapely_iou(found.corners[order[0]], view.corners[order[1]]).min() > 0.9999
    assert found.labels[order[0]].tolist() == view.labels[order[1]].tolist()


def test_a_good_box_at_another_anchor_is_not_taught_as_background():
    boxes = torch.tensor([[[0, 0, 10, 10], [0, 0, 10, 6], [0, 0, 10, 4], [0, 0, 1, 1.0]]] * 2)
    truth = torch.tensor([[[0, 0, 10, 10]], [[0, 0, 0, 0.0]]])
    targets = {"places": torch.tensor([0]), "boxes": truth}
    logits, has_object = YOLO.build(1).taught(torch.arange(8.0).view(2, 4), boxes, targets)
    assert logits.tolist() == [0, IGNORED, 2, 3, 4, 5, 6, 7]
    assert has_object.tolist() == [True] + [False] * 7
    for entropy in (BalancedBCE(), BalancedBCE(0.75, 2), BalancedBCE(0.75, 2, only_its_size=True)):
        left_out = entropy(logits[logits != IGNORED], has_object[logits != IGNORED])
        assert entropy(logits, has_object).sum() == pytest.approx(left_out.sum())


def test_the_factor_is_bce_or_the_focal_loss():
    logits, truth = 6 * torch.randn(200), torch.rand(200) < 0.3
    bce = binary_cross_entropy_with_logits(logits, truth.float(), reduction="none")
    assert torch.allclose(BalancedBCE(1, 0)(logits, truth), bce, atol=1e-6)
    focal = sigmoid_focal_loss(logits, truth.float(), alpha=-1, gamma=2)  # −1: no α of its own.
    assert torch.allclose(BalancedBCE(0.75, 2)(logits, truth), 0.75 * focal, atol=1e-5)


def test_the_control_has_the_factors_size_and_the_slopes_of_bce():
    logits, truth = torch.randn(50, requires_grad=True), torch.rand(50) < 0.3
    forms = BalancedBCE(), BalancedBCE(0.75, 2), BalancedBCE(0.75, 2, only_its_size=True)
    plain, factored, control = (form(logits, truth).sum() for form in forms)
    assert control.item() == pytest.approx(factored.item())
    slopes = [torch.autograd.grad(loss, logits)[0] for loss in (plain, control)]
    assert torch.allclose(slopes[1], slopes[0] * factored / plain)


def test_the_factor_stays_finite_and_refuses_what_is_no_number():
    logits = torch.tensor([-200.0, 200.0], requires_grad=True)
    BalancedBCE(0.75, 0.5)(logits, torch.tensor([True, True])).sum().backward()
    assert logits.grad.tolist() == [-0.75, 0]
    with pytest.raises(InputError, match="must be a number"):
        BalancedBCE("1e-1", 2)


def test_shape_iou_is_shapelys(rng):
    sides = rng.uniform(1, 50, (2, 20, 2))
    first, second = (from_bounds(np.hstack([-one / 2, one / 2])) for one in sides)
    assert shape_iou(*sides).diagonal() == pytest.approx(shapely_iou(first, second))


@pytest.mark.parametrize("weighted", [False, True])
def test_anchors_find_planted_shapes_and_survive_too_few(rng, weighted):
    planted = np.array([[10, 10], [15, 40], [60, 20]])
    sides = planted.repeat(100, axis=0) * rng.normal(1, 0.04, (300, 2))
    found = fit_anchors(sides, 3, weighted)
    assert np.allclose(found, planted, rtol=0.03) and found == fit_anchors(sides, 3, weighted)
    anchors = fit_anchors(planted[:2].astype(float), 12, weighted)
    assert len(anchors) == 12 and mean_best_iou(planted[:2], anchors) == 1


def test_one_round_of_weighted_means_by_hand(monkeypatch):
    monkeypatch.setattr("rsrepro.boxes.anchors._MOST_ROUNDS", 1)
    sides, centres = np.array([[10, 10], [10, 9], [10, 2]]), np.array([[10, 10], [500, 500]])
    # Distances of 0, 0.1 and 0.8 have a mean of 0.3, and so weights of 1, 2/3 and 0.
    assert np.allclose(settle(sides, centres, True), [[10, 9.6], [500, 500]])
    assert np.allclose(settle(sides, centres, False), [[10, 7], [500, 500]])


def test_anchors_are_fitted_at_the_scale_that_the_network_sees():
    image = image_of([square(0, 0, 20), square(0, 0, 200)], source=lambda: np.zeros((300, 832, 3)))
    assert Views(416).sides_seen([image]).tolist() == [[10, 10], [100, 100]]
    assert Views(64, zoom=0.5, levels=2).sides_seen([image]).tolist() == [[10, 10], [50, 50]]


def test_the_paper_scale_is_the_papers_and_anchors_never_see_the_test_split():
    dataset = sk_yolov3.SK_YOLOV3.generate(32, 2)
    sk, factor = (t.PRESCRIBED.recipe("paper", dataset) for t in (sk_yolov3, balance_factor))
    assert (sk.schedule.steps, sk.schedule.warmup_steps, sk.schedule.batch) == (300, 12, 16)
    assert (factor.schedule.steps, factor.schedule.batch, factor.views.size) == (720, 6, 416)
    assert [len(arm.detector.anchors) for arm in (sk, factor)] == [9, 12]
    assert sk == sk_yolov3.PRESCRIBED.paper(
        replace(dataset, splits={"train": dataset.split("train")})
    )


def test_small_objects_stay_on_fine_grids_for_yolo_and_for_ssd():
    baseline = sk_yolov3.PRESCRIBED.recipe("laptop", sk_yolov3.SK_YOLOV3.generate(8, 2))
    assert baseline.detector.per_cell[-1] == 0
    scales = rivals(baseline)[0].detector.build(1).parts.anchor_generator.scales
    assert np.diff(np.log2(scales)) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("side", [24, 48, 52])
def test_a_selective_kernels_gradients_in_bf16_are_those_of_fp32(side):
    torch.manual_seed(0)
    unit = SelectiveKernel(16, 32, groups=8).to(memory_format=torch.channels_last)
    x = torch.randn(8, 16, side, side).contiguous(memory_format=torch.channels_last)
    weights, wanted, found = (
        [unit.near[0].weight, unit.far[0].weight],
        torch.randn(32, side, side),
        [],
    )
    for in_bf16 in (False, True):
        with torch.autocast("cpu", torch.bfloat16, in_bf16):
            found.append(torch.autograd.grad((unit(x) * wanted).sum(), weights))
    assert all((full - half).norm() < 0.2 * full.norm() for full, half in zip(*found, strict=True))


def test_each_bin_of_an_rfcn_region_reads_its_own_map():
    pool, maps = PositionSensitive(1, classes=1, bins=2, stride=8), torch.zeros(1, 5, 2, 2, 8, 8)
    pool.score_maps = nn.Identity()
    maps[0, 0, 0, 1, :4, 4:] = 1  # The map for "top right" fires at the top right.
    regions = [torch.tensor([[8, 8, 56, 56], [32, 0, 64, 32], [0, 32, 32, 64.0]])]
    assert pool({"fine": maps.flatten(1, 3)}, regions, None)[:, 0].tolist() == [0.25, 0.25, 0]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("name", DETECTORS)
def test_every_detector_learns_two_images_and_takes_empty_ones(name, device):
    views = [view_of([4, 26, 44, 54], [0]), view_of([30, 6, 58, 46], [1])]
    steps = 200 if name == "rfcn" else 100  # It has no layer on a region, and learns slowly.
    for view, best in zip(views, overfitted(DETECTORS[name], views, steps, device), strict=True):
        assert best.labels == view.labels and shapely_iou(best.corners, view.corners) > 0.5


def test_a_batchs_boxes_go_to_their_own_images():
    boxes = torch.arange(24.0).view(3, 2, 4)
    scores = torch.tensor([[[0.9, 0.6], [0, 0]], [[0, 0], [0, 0]], [[0, 0], [0, 0.7]]])
    uneven = above(0.5, boxes.flatten(0, 1), scores.flatten(0, 1), [1, 0, 5])
    for found in (above(0.5, boxes, scores), uneven):
        assert [one.labels.tolist() for one in found] == [[0, 1], [], [1]]
        assert found[2].corners.min() == 20 and found[2].scores == pytest.approx([0.7])
