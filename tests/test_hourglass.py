from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import square
from torch import nn

from rsrepro.boxes.corners import bounds, to_corners
from rsrepro.data.views import View, Views
from rsrepro.errors import InputError
from rsrepro.models.anchored.rcnn import FasterRCNN
from rsrepro.models.backbones.darknet import Darknet53
from rsrepro.models.backbones.hourglass import Hourglass104, Residual
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.size import SizeCode
from rsrepro.models.weights import first_model
from rsrepro.papers.dsconv_cbam import DSCONV_CBAM
from rsrepro.report import layers
from rsrepro.training.arm import Arm, Schedule
from rsrepro.training.arm import Testing as Limits
from rsrepro.training.hardware import Hardware
from rsrepro.training.predict import Predictor
from rsrepro.training.probes import at_full_size, multiply_adds


def narrow(**switches):
    return CenterNet(SizeCode(), Hourglass104(4, **switches), head_width=4)


def test_the_full_size_has_its_authors_count_and_follows_the_papers_formula():
    table = layers.hourglasses()
    assert table["parameters"][0] == 191_251_112
    for cost in ("parameters", "multiply-adds"):
        assert table[cost].tolist() == table[f"{cost} by the formula"].tolist()
        assert table[cost][1] < table[cost][3] < 0.7 * table[cost][0] < table[cost][2]
    # Two 1×1 layers through a sixteenth of the channels, a spatial kernel and its BatchNorm.
    cbams = (2 * 128 * 8 + 2 * 49 + 2) + 2 * (2 * 256 * 16 + 2 * 9 + 2)
    assert table["parameters"][2] - table["parameters"][0] == cbams
    block = layers.separable_blocks([256]).iloc[0]
    assert (block["first convolution"], block["with DSConv"]) == (9 * 256**2, 9 * 256 + 256**2)


def test_a_narrow_network_keeps_every_block_and_each_modules_place():
    model = narrow(separable=True, attention=True).build(2)
    blocks = [layer for layer in model.modules() if isinstance(layer, Residual)]
    assert len(blocks) == 2 + 2 * (5 * 6 + 4)
    assert all(block.first[0].groups == block.first[0].in_channels for block in blocks)
    assert all(block.second[0].groups == 1 for block in blocks)
    spatial = {
        name.split(".")[1]: layer.kernel_size[0]
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Conv2d) and "spatial" in name
    }
    assert spatial == {"stem": 7, "first": 3, "second": 3}


def test_both_stacks_are_taught_and_only_the_last_detects(rng):
    config = narrow(separable=True, attention=True)
    model = first_model(config, 2, 0, None)
    pixels = rng.integers(0, 255, (2, 128, 128, 3), np.uint8)
    views = [View(one, np.array([square(40, 50, 24)], float), np.array([1])) for one in pixels]
    losses = model(torch.from_numpy(pixels), config.targets(views, 2))
    assert list(losses) == ["heatmap", "size", "offset"]
    sum(losses.values()).backward()
    assert [name for name, p in model.named_parameters() if p.grad is None] == []

    with torch.no_grad():
        before = model.eval().detect(torch.from_numpy(pixels), 0.005)[0]
        for parameter in model.earlier_heads.parameters():
            parameter.fill_(torch.nan)
        after = model.for_testing(torch.float32).detect(torch.from_numpy(pixels), 0.005)[0]
    assert len(before) and after.scores.max() == pytest.approx(before.scores.max(), rel=1e-4)


def test_an_untrained_hourglass_passes_on_its_finest_map():
    stacks = first_model(CenterNet(SizeCode(), Hourglass104(16)), 1, 0, None).decoder
    given = torch.rand(4, 16, 32, 32, generator=torch.Generator().manual_seed(0))
    both = torch.stack([given.flatten(), stacks.first[0](given).flatten()])
    assert torch.corrcoef(both)[0, 1] > 0.5


def test_multiply_adds_are_for_one_crop_of_a_mosaic():
    model, hardware = narrow().build(1).eval(), Hardware.choose("cpu")
    whole, quarter = (
        multiply_adds(Predictor(model, views, Limits(), hardware))
        for views in (Views(128), Views(64, mosaic=2))
    )
    assert quarter == whole // 4 > 0


def test_the_size_code_by_hand():
    code, turned = SizeCode(), np.array([[0.25, 0.5, 8, 2, np.pi / 2]])
    codes = torch.from_numpy(code.encode(turned))
    assert codes.tolist() == [pytest.approx([0.25, 0.5, 2, 8])]
    exact = {"offset": codes[:, :2], "size": codes[:, 2:]}
    assert np.allclose(bounds(code.decode(exact)), bounds(to_corners(turned)))
    losses = code.losses({name: torch.zeros(1, 2) for name in code.heads}, codes)
    assert (losses["size"].item(), losses["offset"].item()) == pytest.approx((1.0, 0.75))
    assert code.losses({name: torch.zeros(0, 2) for name in code.heads}, codes[:0])["size"] == 0


@pytest.mark.parametrize("scale", ["smoke", "laptop", "paper"])
def test_every_scale_has_the_papers_loss_and_its_100_boxes(scale):
    arm = DSCONV_CBAM.recipe(scale, DSCONV_CBAM.generate(1, 1))
    # At p = ½: (½)²·ln 2 at the centre, and (½)⁴·(½)²·ln 2 where the heatmap is ½.
    loss = arm.detector.heatmap_loss(torch.zeros(2), torch.tensor([1, 0.5]), 1)
    assert loss.item() == pytest.approx((1 / 4 + 1 / 64) * np.log(2))
    assert arm.testing.most_boxes == 100


def test_full_size_undoes_only_what_a_scale_shrinks():
    assert at_full_size(narrow(separable=True)) == CenterNet(
        SizeCode(), Hourglass104(separable=True)
    )
    small = FasterRCNN((9, 80), 70, 30, backbone=Darknet53(8, groups=8))
    assert at_full_size(small) == FasterRCNN((9, 80))


def test_weights_and_inputs_that_cannot_be_used_are_refused():
    arm = Arm("baseline", narrow(), Views(128), Schedule(1, 2, 1e-3, 0))
    with pytest.raises(InputError, match="no ImageNet weights"):
        replace(arm, pretrained=True)
    with pytest.raises(InputError, match="multiple of 128"):
        replace(arm, views=Views(192))
