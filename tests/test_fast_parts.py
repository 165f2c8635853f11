"""The fast recipe's box code, heatmap, loss, backbone and optimiser."""

from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from helpers import image_of, random_rectangles, shapely_iou, square
from safetensors.torch import save_file

from rsrepro.boxes.corners import to_corners
from rsrepro.data.dataset import Dataset
from rsrepro.data.views import View
from rsrepro.fast.recipe import recipe
from rsrepro.losses.focal import SoftFocalLoss
from rsrepro.models import centernet, weights
from rsrepro.models.backbones.resnet import ResNetTrunk
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.log import LogCode, box_errors
from rsrepro.models.heatmap import EllipticalHeatmap
from rsrepro.models.turns import share_turns
from rsrepro.training.arm import Schedule
from rsrepro.training.muon import Muon, orthogonalised

LIGHT = ResNetTrunk(width=16, blocks=(1, 1, 1), channels=16, centred=True)
CONFIG = CenterNet(LogCode(), LIGHT, 16, EllipticalHeatmap(), SoftFocalLoss(), spread=0.15)


def exact_outputs(rectangles):
    x, y, length, width, angle = np.asarray(rectangles).T
    twice, four_times = np.log(length / width) * np.exp(2j * angle), np.exp(4j * angle)
    turns = twice.real, twice.imag, four_times.real, four_times.imag
    return torch.tensor(np.column_stack([x, y, np.log(length * width) / 2, *turns, 0 * x + 20]))


def test_the_log_code_returns_any_rectangle_at_no_loss(rng):
    special = [[3, 4, 9, w, a] for w in (9, 8.999, 0.3) for a in np.arange(16) * np.pi / 16]
    rectangles = np.vstack([random_rectangles(rng, 500), special])
    outputs = exact_outputs(rectangles)
    assert shapely_iou(LogCode().decode({"box": outputs}), to_corners(rectangles)).min() > 0.99999
    assert box_errors(outputs, torch.tensor(rectangles)).max() < 1e-9


def test_box_errors_by_hand():
    # A box along y. It is 1 of 10 off along, 1 of 4 off across, and e times too long and wide.
    true, found = [[0, 0, 10, 4, np.pi / 2]], [[1, 1, 10 * np.e, 4 * np.e, np.pi / 2]]
    assert box_errors(exact_outputs(found), torch.tensor(true)).item() == pytest.approx(1.35)


def test_box_errors_rank_boxes_as_iou_does(rng):
    true = random_rectangles(rng, 1000)
    found = true + rng.normal(0, 0.1, (1000, 5)) * rng.random((1000, 1)) * [9, 9, 9, 1, 1]
    errors = box_errors(exact_outputs(found), torch.tensor(true))
    iou = shapely_iou(to_corners(found), to_corners(true))
    assert np.corrcoef(np.exp(-errors.numpy()), iou)[0, 1] > 0.9


def test_upright_boxes_are_horizontal_whatever_the_network_says(rng):
    corners = LogCode(upright=True).decode({"box": torch.tensor(rng.normal(size=(50, 8)))})
    assert np.array_equal(corners[:, 0, 1], corners[:, 1, 1])
    tall = np.array([[5, 5, 8, 2, np.pi / 2]])
    found = LogCode(upright=True).decode({"box": exact_outputs(tall)})
    assert shapely_iou(found, to_corners(tall)) == pytest.approx([1])


def test_the_elliptical_heatmap_by_hand():
    heatmap = np.zeros((1, 21, 21), np.float32)
    EllipticalHeatmap(share=0.2).draw(heatmap, np.array([[10.5, 10.5, 15, 5, np.pi / 2]]), [0])
    # σ is 3 cells along y, and 1 along x.
    assert heatmap[0, [10, 13, 10], [10, 10, 11]] == pytest.approx([1, np.exp(-0.5), np.exp(-0.5)])


def test_the_soft_focal_loss_by_hand():
    # p = ½ everywhere, so BCE is log 2; (y − p)² is ¼, 0 and ¼; there are two objects.
    loss = SoftFocalLoss()(torch.zeros(3), torch.tensor([1, 0.5, 0]), objects=2)
    assert loss.item() == pytest.approx(np.log(2) / 4)


def test_perfect_outputs_decode_to_every_box(rng, monkeypatch):
    rectangles = random_rectangles(rng, 100, longest=20)
    rectangles[:, :2] = np.mgrid[:10, :10].reshape(2, -1).T * 32 + rng.uniform(0, 8, (100, 2))
    view = View(np.zeros((304, 304, 3), np.uint8), to_corners(rectangles), np.zeros(100, int))
    targets = CONFIG.targets([view], classes=1)
    taught = targets["codes"].numpy()[:, :2] + targets["places"].numpy()[:, :0:-1]
    assert 4 * taught == pytest.approx(rectangles[:, :2].repeat(9, axis=0), abs=1e-4)

    def boxes_at(_features, places):
        row, column = places[:, 1:].numpy().T
        nearest = rectangles[(column + 3) // 8 * 10 + (row + 3) // 8] / [4, 4, 4, 4, 1]
        nearest[:, :2] -= np.column_stack([column, row])
        return {"box": exact_outputs(nearest)}

    model = CONFIG.build(1)
    model.heatmap_head = torch.nn.Identity()
    monkeypatch.setattr(model, "features", lambda *_: targets["heatmaps"].logit(1e-6))
    monkeypatch.setattr(model, "boxes_at", boxes_at)
    (found,) = model.detect(torch.zeros(1, 304, 304, 3), min_score=0.9)
    found = found[np.lexsort(((found.corners.mean(axis=1) + 12) // 32).T[::-1])]
    assert shapely_iou(found.corners, view.corners).min() > 0.999


def test_a_batch_without_objects_trains_and_detects():
    model, images = CONFIG.build(1), torch.zeros(1, 32, 32, 3, dtype=torch.uint8)
    empty = View(images[0].numpy(), np.zeros((0, 4, 2)), np.zeros(0, int))
    sum(model(images, CONFIG.targets([empty], 1)).values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    with torch.inference_mode():
        assert len(model.eval().detect(images, min_score=1)[0]) == 0


def test_a_crowd_of_peaks_is_decoded_a_part_at_a_time_to_the_same_boxes(monkeypatch):
    model, rows = weights.first_model(CONFIG, 3, 0, None).eval(), []
    images = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8)
    with torch.inference_mode():
        at_once = model.detect(images, min_score=0)
        monkeypatch.setattr(centernet, "_PEAKS_AT_ONCE", 7)
        for head in model.box_heads.values():
            head.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
        in_parts = model.detect(images, min_score=0)
    assert max(rows) == 7 * 9 < sum(rows)
    for whole, joined in zip(at_once, in_parts, strict=True):
        assert np.allclose(whole.corners, joined.corners, atol=1e-3)
        assert np.allclose(whole.scores, joined.scores) and (whole.labels == joined.labels).all()


def test_timm_weights_give_timm_features(tmp_path):
    resnet = timm.create_model("resnet18", zero_init_last=False).eval()
    save_file(resnet.state_dict(), tmp_path / "weights")
    backbone = ResNetTrunk().build()[0].eval()
    weights.load_backbone(backbone, tmp_path / "weights")
    x = torch.randn(1, 3, 32, 32)
    expected = resnet.forward_intermediates(x, indices=[1, 2, 3], intermediates_only=True)
    assert all(map(torch.equal, backbone(x), expected, strict=True))


@pytest.mark.parametrize("backbone", [LIGHT, ResNetTrunk()])
def test_folding_batch_norms_changes_no_feature(backbone):
    model = replace(CONFIG, backbone=backbone).build(1)
    images = torch.randint(255, (2, 64, 64, 3), dtype=torch.uint8)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                torch.nn.init.uniform_(values, 0.5, 1.5)
    expected = model.eval().features(images)
    folded = model.for_testing(torch.float32)
    left = [name for name, one in folded.named_modules() if isinstance(one, torch.nn.BatchNorm2d)]
    assert left == ["backbone.bn1"] * backbone.centred  # That one follows a pooling.
    assert torch.allclose(folded.features(images), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("shape", [(2, 16, 64), (2, 64, 16)])
def test_orthogonalising_agrees_with_the_svd(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    in_own_axes = left.mT @ orthogonalised(matrices) @ right.mT
    values = in_own_axes.diagonal(dim1=1, dim2=2)
    assert torch.allclose(in_own_axes, values.diag_embed(), atol=1e-4)
    assert values.min() > 0.6
    assert values.max() < 1.25


def test_muon_steps_kernels_by_their_orthogonal_part_and_biases_by_adam():
    layer = torch.nn.Conv2d(16, 16, 3).to(memory_format=torch.channels_last)
    before = [parameter.detach().clone() for parameter in layer.parameters()]
    gradient = torch.eye(16, 144).view(16, 16, 3, 3)
    layer.weight.grad = torch.empty_like(layer.weight).copy_(7 * gradient)
    layer.bias.grad = torch.ones(16)
    Muon(layer.parameters(), lr=0.1, weight_decay=0).step()
    # 0.1 · 0.2 · √144, times a singular value that is near 1.
    assert torch.allclose(before[0] - layer.weight, 0.24 * gradient, rtol=0.35, atol=1e-6)
    assert torch.allclose(before[1] - layer.bias, torch.full((16,), 0.1))


def test_muon_steps_large_weights_in_proportion():
    def moved(size):
        weight = torch.nn.Parameter(torch.full((16, 32), size))
        weight.grad = torch.eye(16, 32)
        Muon([weight], lr=0.1, weight_decay=0).step()
        return (size - weight).sum().item()

    assert [moved(0.01), moved(0.3)] == pytest.approx([moved(0.075), 4 * moved(0.075)], rel=1e-4)


@pytest.mark.parametrize("shares_turns", [True, False])
def test_shared_weights_turn_their_maps_with_the_image_and_go_on_doing_so(rng, shares_turns):
    config = replace(CONFIG, shares_turns=shares_turns, knows_level=True)
    model = weights.first_model(config, 1, 0, None).double()
    pixels = rng.integers(256, size=(64, 64, 3), dtype=np.uint8)
    view = View(pixels, to_corners(np.array([[20, 30, 25, 8, 0.4]])), np.zeros(1, int))
    images, optimiser = torch.from_numpy(pixels[None]), Muon(model.parameters(), lr=0.01)
    model.box_heads.float()
    for _ in range(3):  # In evaluation mode, since BatchNorm's statistics are not shared.
        sum(model.eval()(images, config.targets([view], 1)).values()).backward()
        optimiser.step()
        optimiser.zero_grad()

    def hidden(images):
        features = model.features(images)
        places = torch.cartesian_prod(torch.arange(1), torch.arange(16), torch.arange(16))
        boxes = model.boxes_at(features, places)["box"].T.view(1, 16, 16, 16)
        return torch.cat([model.heatmap_head[0](features), boxes], dim=1).unflatten(1, (-1, 4))

    model.box_heads["box"] = model.box_heads["box"][0]
    expected = hidden(images).rot90(1, (3, 4)).roll(1, dims=2)
    assert torch.allclose(hidden(images.rot90(1, (1, 2))), expected, atol=1e-3) == shares_turns
    assert expected.std() > 0.1


def test_imagenets_strongest_channels_lead_each_four(tmp_path):
    state = timm.create_model("resnet18").state_dict()
    state["bn1.weight"][[7, 30]] = torch.tensor([90.0, -50])
    state["layer1.0.bn1.weight"][11] = 9
    save_file(state, tmp_path / "weights")
    config = replace(CONFIG, shares_turns=True)
    backbone = weights.first_model(config, 1, 0, tmp_path / "weights").backbone

    def likeness(ours, theirs):
        return torch.cosine_similarity(ours.flatten(), theirs.flatten(), dim=0).item()

    second = state["conv1.weight"][30]
    halfway = second[:, 1:, 1:] + second[:, :-1, 1:] + second[:, 1:, :-1] + second[:, :-1, :-1]
    assert likeness(backbone.conv1.weight[4], halfway) == pytest.approx(1)
    assert likeness(backbone.conv1.weight[5], halfway.rot90(1, (1, 2))) == pytest.approx(1)
    hidden = backbone.layer1[0].conv1.weight[0, [0, 4]]
    assert likeness(hidden, state["layer1.0.conv1.weight"][11, [7, 30]]) > 0.95


def test_only_a_long_run_from_scratch_gets_the_full_width():
    dataset = Dataset("set", {"train": [image_of([square(5, 5, 20)])]})
    budgets = [(10**6, False, 5), (10**6, False, 60), (999, False), (10**6, False), (9, True)]
    widths = [recipe(dataset, *budget).detector.backbone.width for budget in budgets]
    assert widths == [32, 64, 32, 64, 64]


def test_a_shared_gradient_is_the_mean_of_its_four_turns():
    bias = torch.nn.Parameter(torch.arange(8.0))
    share_turns(bias)
    (bias * torch.arange(8)).sum().backward()
    assert bias.tolist() == [0] * 4 + [4] * 4
    assert bias.grad.tolist() == [1.5] * 4 + [5.5] * 4


def test_only_the_crops_of_a_halved_image_are_marked():
    model = replace(CONFIG, knows_level=True).build(1).eval()
    torch.nn.init.ones_(model.per_halving)
    images = torch.zeros(1, 128, 128, 3, dtype=torch.uint8)
    marked = model.features(images, torch.tensor([[[0.0, 2], [0, 0]]]))
    change = (marked - model.features(images)).abs().sum(dim=(0, 1))
    assert (change[8::16, 8::16] > 0).tolist() == [[False, True], [False, False]]


def test_the_clock_drives_a_timed_schedule():
    schedule = Schedule(1000, 1, learning_rate=2, weight_decay=0, seconds=60)
    rates = [schedule.rate(*when) for when in [(0, 0), (5, 30), (500, 1), (9, 60), (9, 99)]]
    assert rates == pytest.approx([2, 1, 1, 0, 0])


def test_the_recipe_follows_the_objects(rng):
    def arm(corners):
        return recipe(Dataset("set", {"train": [image_of(corners)]}), 10, pretrained=False)

    turned = to_corners(random_rectangles(rng, 200)) * 4
    small, large = arm(turned), arm(turned * 5)
    assert small.views.zoom == pytest.approx(5**0.5 * large.views.zoom, rel=0.1)
    assert arm([*turned, *turned[:9] * 8]).views.levels > small.views.levels
    assert (small.views.rotate > 0, small.detector.code.upright) == (True, False)
    horizontal = arm([square(x, x, 20 + x) for x in range(9)])
    assert (horizontal.views.rotate, horizontal.detector.code.upright) == (0, True)
