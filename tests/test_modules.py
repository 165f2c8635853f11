"""SA, GC and GC-SAL against their equations, and the probes that look inside a network."""

from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from helpers import square
from safetensors.torch import save_file
from torch import nn

from rsrepro.data.views import Views
from rsrepro.errors import InputError
from rsrepro.models import weights
from rsrepro.models.backbones.adaptive import SA, SAL, blend
from rsrepro.models.backbones.context import gc, gc_sal
from rsrepro.models.backbones.dla import Dilated, DLAs
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.vector import VectorCode
from rsrepro.papers import vr_centernet_modules
from rsrepro.training import arm, probes
from rsrepro.training.hardware import Hardware
from rsrepro.training.predict import Predictor

WHOLE = CenterNet(VectorCode(), DLAs("sa", "gc_sal"), head_width=16)
CPU = Hardware(torch.device("cpu"), torch.float32)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def scrambled(layer):
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    return layer


def test_sa_is_linear_at_zero_and_the_larger_line_as_beta_grows():
    x, p1, p2 = torch.randn(3, 500)
    assert torch.allclose(blend(x, p1, p2, torch.tensor(0)), (p1 + p2) / 2 * x, atol=1e-6)
    larger = torch.maximum(p1 * x, p2 * x)
    gaps = [(larger - blend(x, p1, p2, torch.tensor(b))).abs().max() for b in (1, 10, 1e4)]
    assert gaps[0] > gaps[1] > 1e-4 > gaps[2]


def test_sa_by_hand():
    # (3 − 1)·2·σ(½·log 3·(3 − 1)·2) + 1·2 = 4·σ(log 9) + 2.
    assert blend(*torch.tensor([2, 3, 1, np.log(3) / 2])).item() == pytest.approx(5.6)


def betas_of(layer, x):
    seen = []
    layer.beta.register_forward_hook(lambda *io: seen.append(io[2]))
    return layer(x), seen[0]


@pytest.mark.parametrize(("layer", "shape"), [(SA, (8, 64, 5, 5)), (SAL, (8, 64))])
def test_beta_lies_within_0_and_10_and_is_the_one_in_eq_3(layer, shape):
    layer, x = scrambled(layer(64)), 30 * torch.randn(shape)
    layer.beta.layers[3].weight.data *= 10
    found, beta = betas_of(layer, x)
    assert 0 <= beta.min() < 0.01
    assert 9.99 < beta.max() <= 10
    x, found = (one.reshape(8, 64, -1).permute(2, 0, 1) for one in (x, found))
    gap = (layer.p1 - layer.p2) * x
    assert torch.allclose(found, gap * torch.sigmoid(beta * gap) + layer.p2 * x, atol=1e-4)


@pytest.mark.parametrize("training", [True, False])
def test_beta_follows_the_input_in_our_reading_and_not_as_printed(training):
    x = torch.randn(8, 64, 5, 5) + torch.randn(8, 64, 1, 1)
    assert nn.functional.instance_norm(x).sum(dim=(2, 3)).abs().max() < 1e-4  # Eq. 4's own sum.
    ours, printed = (betas_of(SA(64, flag).train(training), x)[1] for flag in (False, True))
    assert ours.std(dim=0).min() > 0.01
    assert printed.std(dim=0).max() == 0


def test_as_printed_beta_is_learnt_and_is_the_same_in_training_and_testing():
    layer, x = SA(32, as_printed=True), torch.randn(7, 32, 3, 3)
    optimiser = torch.optim.AdamW(layer.parameters(), lr=0.05)
    for _ in range(10):
        layer(x).square().sum().backward()
        optimiser.step()
        optimiser.zero_grad()
    output, beta = betas_of(layer, x)
    assert (beta - 5).abs().max() > 0.5
    assert torch.allclose(layer.eval()(x), output, atol=1e-6)


@pytest.mark.parametrize(("block", "hidden"), [(gc, 4), (gc_sal, 256)])
def test_the_context_blocks_equal_a_direct_sum(block, hidden):
    block, x = scrambled(block(16)).double().eval(), torch.randn(2, 16, 3, 4).double()
    widen, activation, narrow = block.transform
    activation.float()
    activation.register_forward_pre_hook(lambda _, given: given[0].float())
    activation.register_forward_hook(lambda *io: io[2].double())
    assert widen.out_features == hidden
    for image, found in zip(x, block(x), strict=True):
        places = [image[:, row, column] for row in range(3) for column in range(4)]
        keys = [torch.exp(block.key.weight[0] @ place) for place in places]
        context = sum(key / sum(keys) * place for key, place in zip(keys, places, strict=True))
        added = narrow(activation(widen(context)[None]))[0]
        assert torch.allclose(found, image + added[:, None, None], atol=1e-3)


def test_gc_sal_weighs_what_the_table_prints():
    assert probes.sizes(gc_sal(64))["megabytes"] == pytest.approx(1.08, abs=0.005)


def test_a_dilated_layer_reaches_as_far_as_its_dilation():
    x = torch.zeros(1, 8, 11, 11, requires_grad=True)
    layer = Dilated(8, 4).eval()
    nn.init.ones_(layer.branch[1].bias)
    layer(x)[..., 5, 5].sum().backward()
    assert x.grad.abs().sum(dim=(0, 1, 2)).nonzero().flatten().tolist() == [1, 5, 9]


def test_imagenet_weights_fill_all_but_the_new_parts(tmp_path):
    state = {k: v + 1 for k, v in timm.create_model("dla34").state_dict().items()}
    save_file(state, tmp_path / "weights")
    fresh, loaded = (
        weights.first_model(WHOLE, 2, 0, file).state_dict() for file in (None, tmp_path / "weights")
    )
    filled = {name for name in loaded if not loaded[name].equal(fresh[name])}
    assert all(loaded[name].equal(state[name.removeprefix("backbone.")]) for name in filled)
    unused = ("level5.", "fc.")
    kept = {k for k in state if not k.startswith(unused) and "num_batches_tracked" not in k}
    assert filled == {f"backbone.{name}" for name in kept}


def test_with_steep_sa_the_blocks_are_timms(monkeypatch):
    monkeypatch.setattr("rsrepro.models.backbones.adaptive.BETA_RANGE", 1e7)
    plain, adaptive = (DLAs(activation).build()[0].eval() for activation in ("relu", "sa"))
    for layer in plain.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.ones_(layer.weight)
    adaptive.load_state_dict(adaptive.from_timm(plain.state_dict()), strict=False)
    x = torch.randn(1, 3, 32, 32)
    assert sum(isinstance(layer, SA) for layer in adaptive.modules()) == 20
    assert torch.allclose(adaptive(x)[-1], plain(x)[-1], atol=1e-4)


def test_settings_that_cannot_train_are_refused():
    with pytest.raises(InputError, match="Raise the batch"):
        WHOLE.check_input(640, 1)
    with pytest.raises(InputError, match="context is 'GC'"):
        DLAs(context="GC")


def test_every_row_has_ws_and_the_papers_network_above_smoke_scale():
    dataset = vr_centernet_modules.TABLE4.generate(4, 2)
    for scale in ("laptop", "paper"):
        assert vr_centernet_modules.recipe(scale, dataset).detector == CenterNet(
            VectorCode("slender")
        )
    assert vr_centernet_modules.recipe("smoke", dataset).detector.code == VectorCode("slender")


class Brightness(nn.Module):
    def features(self, images):
        cells = nn.functional.avg_pool2d(images.permute(0, 3, 1, 2).float(), 4) * -1
        return nn.functional.pad(cells[..., 1:-1, 1:-1], [1] * 4, value=-10)  # A blind rim.


def test_the_activation_map_lies_on_its_image_and_has_no_seams():
    pixels = np.full((128, 192, 3), 10, np.uint8)
    pixels[56:96, 120:160] = 70
    predictor = Predictor(Brightness(), Views(32, zoom=0.5), arm.Testing(), CPU)
    strength = probes.activation(predictor, pixels)
    assert np.array_equal(strength, pixels[..., 0])
    totals = probes.totals_on_and_off(strength, np.array([square(120.4, 56.4, 39.2)]))
    assert totals.tolist() == [[70 * 1600, 1600], [10 * 22976, 22976]]


def test_on_to_off_pools_the_pixels_of_weighted_images():
    totals = np.array([[[8, 2], [10, 10]], [[0, 0], [50, 10]]])
    ratios = probes.on_to_off(totals, np.array([[1, 1], [2, 0], [0, 2]]))
    assert ratios == pytest.approx([4 / 3, 4, np.nan], nan_ok=True)


def test_multiply_adds_by_hand():
    narrow, wide = (
        probes.multiply_adds(Predictor(model.build(2).eval(), Views(32), arm.Testing(), CPU))
        for model in (WHOLE, replace(WHOLE, head_width=17))
    )
    # One more channel in the heatmap's head, at 8×8 cells: 3×3×64 in, and two classes out.
    assert wide - narrow == 64 * (576 + 2)
