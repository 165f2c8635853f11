from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from helpers import random_rectangles, shapely_iou
from safetensors.torch import save_file
from torch.nn.functional import conv2d

from rsrepro.boxes.corners import to_corners
from rsrepro.data.views import View, Views
from rsrepro.errors import InputError
from rsrepro.models import weights
from rsrepro.models.backbones.dla import DLAsLevels
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.vector import VectorCode
from rsrepro.models.heatmap import GaussianHeatmap
from rsrepro.papers.vr_centernet import PAPER

CONFIG = CenterNet(VectorCode(), head_width=16)


def view(corners, labels, size=64):
    corners = np.reshape(corners, (-1, 4, 2))
    return View(np.zeros((size, size, 3), np.uint8), corners, np.array(labels, dtype=int))


@pytest.fixture(scope="module")
def dla34():
    return timm.create_model("dla34").eval()


def test_dlas_is_dla34_without_its_last_level(dla34):
    def count(module):
        return sum(parameter.numel() for parameter in module.parameters())

    assert count(DLAsLevels()) == count(dla34) - count(dla34.level5) - count(dla34.fc)
    assert count(DLAsLevels()) == pytest.approx(6.2e6, rel=0.02)


@pytest.mark.parametrize("save", [save_file, torch.save])
def test_timm_weights_give_timm_features(dla34, tmp_path, save):
    save(dla34.state_dict(), tmp_path / "weights")
    backbone = DLAsLevels().eval()
    weights.load_backbone(backbone, tmp_path / "weights")
    x = torch.randn(1, 3, 32, 32)
    expected = x
    for level in list(dla34.children())[:6]:
        expected = level(expected)
    assert torch.equal(backbone(x)[-1], expected)


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("kind", ["empty", "text", "cut", "other", "shape", "code", "list"])
def test_unusable_weights_are_refused(dla34, tmp_path, kind):
    path, state = tmp_path / "weights.pth", dla34.state_dict()
    contents = {
        "other": {"conv1.weight": torch.ones(1)},
        "shape": state | {"level0.0.weight": torch.ones(1)},
        "code": {"x": RunsCode(tmp_path / "ran")},
        "list": [1],
    }
    if kind in contents:
        torch.save(contents[kind], path)
    else:
        save_file(state, path)
        path.write_bytes(
            {"empty": b"", "text": b"<html>404", "cut": path.read_bytes()[:9999]}[kind]
        )
    with pytest.raises(InputError, match=r"weights\.pth"):
        weights.load_backbone(DLAsLevels(), path)
    assert not (tmp_path / "ran").exists()


def test_layers_of_one_shape_start_alike_in_different_networks():
    def first_weights(config, seed):
        model = config.build(1)
        weights.initialise(model, seed)
        return model.state_dict()

    first, wider = first_weights(CONFIG, 0), first_weights(replace(CONFIG, head_width=32), 0)
    shared = [name for name in first if first[name].shape == wider[name].shape]
    assert len(shared) > 200
    assert all(torch.equal(first[name], wider[name]) for name in shared)
    name = "backbone.level0.0.weight"
    assert not torch.equal(first[name], first_weights(CONFIG, 1)[name])


@pytest.mark.parametrize("min_iou", [0.1, 0.3, 0.7])
def test_a_box_moved_by_the_radius_has_the_stated_iou(rng, min_iou):
    boxes = random_rectangles(rng, 100) * [1, 1, 1, 1, 0]
    radius = GaussianHeatmap(min_iou).radius(boxes[:, 2], boxes[:, 3])
    moved = to_corners(boxes) + radius[:, None, None]
    assert shapely_iou(to_corners(boxes), moved) == pytest.approx(min_iou)


def test_box_heads_equal_convolutions():
    model, features = CONFIG.build(1), torch.randn(2, 64, 5, 7)
    hidden, _, last = model.box_heads["offset"]
    kernel = hidden.weight.view(16, 3, 3, 64).permute(0, 3, 1, 2)
    dense = conv2d(features, kernel, hidden.bias, padding=1).relu()
    dense = conv2d(dense, last.weight[..., None, None], last.bias).permute(0, 2, 3, 1)
    sparse = model.boxes_at(features, torch.ones(2, 5, 7).nonzero())["offset"]
    assert torch.allclose(sparse, dense.flatten(0, 2), atol=1e-5)


def test_perfect_outputs_decode_to_every_one_of_many_boxes(rng, monkeypatch):
    rectangles = random_rectangles(rng, 400)
    rectangles[:, :2] = np.mgrid[:20, :20].reshape(2, -1).T * 12 + rng.uniform(0, 4, (400, 2))
    corners, labels = to_corners(rectangles), rng.integers(0, 2, 400)
    targets = CONFIG.targets([view([], [], 240), view(corners, labels, 240)], classes=2)
    codes = torch.zeros(2, 60, 60, 6)
    codes[tuple(targets["places"].T)] = targets["codes"]

    def boxes_at(_features, places):
        code = codes[tuple(places.T)]
        return {
            "offset": code[:, [0, 1, 5]].logit(),
            "size": code[:, 2:4],
            "direction": code[:, 4:5] - 0.5,
        }

    model = CONFIG.build(2)
    model.heatmap_head = torch.nn.Identity()
    monkeypatch.setattr(model, "features", lambda *_: targets["heatmaps"].logit(1e-6))
    monkeypatch.setattr(model, "boxes_at", boxes_at)
    empty, found = model.detect(torch.zeros(2, 240, 240, 3), min_score=0.9)
    assert (len(empty), len(found)) == (0, 400)
    cells = found.corners.mean(axis=1) // 12
    found = found[np.lexsort(cells.T[::-1])]
    assert np.array_equal(found.labels, labels)
    assert shapely_iou(found.corners, corners).min() > 0.999


def test_a_batch_without_objects_trains():
    model = CONFIG.build(1)
    losses = model(torch.zeros(1, 64, 64, 3, dtype=torch.uint8), CONFIG.targets([view([], [])], 1))
    sum(losses.values()).backward()
    assert losses["heatmap"] > 0
    assert losses["size"] == 0
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_inputs_that_cannot_train_are_refused_at_once():
    with pytest.raises(InputError, match="BatchNorm"):
        replace(PAPER, views=Views(16), schedule=replace(PAPER.schedule, batch=1))
    with pytest.raises(InputError, match="multiple of 16"):
        replace(PAPER, views=Views(100))


def test_the_paper_scale_is_the_papers():
    schedule, code, focal = PAPER.schedule, PAPER.detector.code, PAPER.detector.heatmap_loss
    assert (PAPER.views.size, schedule.steps, schedule.batch) == (640, 40_000, 32)
    assert (schedule.weight_decay, PAPER.pretrained) == (1e-4, True)
    assert [schedule.rate(step) for step in (0, 20_000, 40_000)] == pytest.approx([1e-3, 5e-4, 0])
    assert (code.offset_weight, code.size_weight, code.direction_weight) == (1.3, 0.4, 0.7)
    assert (focal.alpha, focal.beta, focal.gamma) == (0.25, 4, 2)
