"""Measuring a trained network: what it costs, and what goes on inside it."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from statistics import median
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.utils.flop_counter import FlopCounterMode

from rsrepro.data.dataset import LabelledImage
from rsrepro.data.views import Views
from rsrepro.metrics.scores import rounded
from rsrepro.models.backbones.adaptive import Beta
from rsrepro.models.weights import first_model
from rsrepro.training.arm import Arm
from rsrepro.training.hardware import Hardware
from rsrepro.training.predict import Predictor

_TIMED_IMAGES = 5
_FULL_SIDE = 512
_SHRUNK = ("stages", "width", "widest", "groups", "head_width", "proposals", "sampled")
QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


def sizes(model: nn.Module) -> dict[str, float]:
    """A megabyte is 10⁶ bytes of fp32 parameters."""
    parameters = sum(parameter.numel() for parameter in model.parameters())
    return {"parameters": parameters, "megabytes": 4 * parameters / 1e6}


def at_full_size(config: Any) -> Any:
    """A detector or backbone with every setting that a smaller scale shrinks at its default."""
    changes = {one.name: one.default for one in fields(config) if one.name in _SHRUNK}
    if hasattr(config, "backbone"):
        changes["backbone"] = at_full_size(config.backbone)
    return replace(config, **changes)


def untrained_at_full_size(arm: Arm, classes: int, hardware: Hardware) -> tuple[Predictor, float]:
    """The arm's network as its paper builds it, for one input of 512 px, and its parameters."""
    model = hardware.place(first_model(at_full_size(arm.detector), classes, 0, None))
    parameters = sizes(model)["parameters"]
    # What an untrained network would find says nothing, so no box passes.
    testing = replace(arm.testing, min_score=1)
    model = model.for_testing(hardware.precision)
    return Predictor(model, Views(_FULL_SIDE), testing, hardware), parameters


def multiply_adds(predictor: Predictor) -> int:
    """Of the convolutions and products for one crop of the training size that holds no object."""
    side = predictor.views.input_side
    blank = torch.zeros(1, side, side, 3, dtype=torch.uint8, device=predictor.hardware.device)
    with torch.no_grad(), predictor.hardware.autocast(), FlopCounterMode(display=False) as counter:
        predictor.model.detect(blank, min_score=1)
    return counter.get_total_flops() // (2 * predictor.views.mosaic**2)


def seconds_an_image(predictor: Predictor, images: Sequence[LabelledImage]) -> float:
    """From pixels to merged boxes, one image at a time: the median, after one to warm up."""
    times = []
    for index in np.linspace(0, len(images) - 1, 1 + min(_TIMED_IMAGES, len(images))).astype(int):
        pixels, started = images[index].pixels(), time.perf_counter()
        predictor(pixels)
        times.append(time.perf_counter() - started)
    return median(times[1:])


def seconds_at_full_size(whole: Predictor, image: LabelledImage) -> float:
    """A pass takes seconds on a CPU, so only a GPU repeats it."""
    return seconds_an_image(whole, [image] * (_TIMED_IMAGES if whole.hardware.on_gpu else 1))


def activation(predictor: Predictor, pixels: np.ndarray) -> np.ndarray:
    """(H, W): the mean magnitude of the backbone's output over an image.

    It comes from the parts of the tiles that detection uses. At a tile's edge it follows the
    padding more than the image.
    """
    scaled = next(predictor.views.pyramid(pixels)).pixels
    whole = np.zeros(scaled.shape[:2], np.float32)
    for group, inputs in predictor.tiled(scaled):
        with torch.inference_mode(), predictor.hardware.autocast():
            cells = predictor.model.features(inputs).float().abs().mean(dim=1, keepdim=True)
        maps = interpolate(cells, inputs.shape[1:3])[:, 0].cpu().numpy()
        for tile, strength in zip(group, maps, strict=True):
            (left, top), (right, bottom) = np.ceil([tile.low, tile.high]).astype(int)
            x, y = tile.origin
            whole[top:bottom, left:right] = strength[top - y : bottom - y, left - x : right - x]
    return cv2.resize(whole, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def totals_on_and_off(strength: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """(2, 2): the sum of a map and its number of pixels, on objects and then off them."""
    covered = np.zeros(strength.shape, np.uint8)
    for box in np.rint(corners - 0.5).astype(np.int32):
        cv2.fillPoly(covered, [box], (1,))
    parts = strength[covered == 1], strength[covered == 0]
    return np.array([[part.sum(dtype=float), part.size] for part in parts])


def on_to_off(totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(images, 2, 2) totals and (R, images) weights → (R,): the mean on objects over that off."""
    sums, counts = np.einsum("ri,ipk->kpr", weights, totals)
    with np.errstate(invalid="ignore", divide="ignore"):
        on, off = sums / counts
        return on / off


@contextmanager
def watching_betas(model: nn.Module) -> Iterator[dict[str, list[Any]]]:
    """A curve that, once the block ends, has each layer's β over all channels and inputs.

    `by_input` is a channel's standard deviation between inputs, averaged over the channels.
    """
    seen: dict[str, list[Tensor]] = defaultdict(list)
    curve: dict[str, list[Any]] = {}
    with ExitStack() as hooks:
        for name, layer in model.named_modules():
            if isinstance(layer, Beta):
                keep = seen[name.removesuffix(".beta")].append
                hooks.enter_context(layer.register_forward_hook(lambda *io, k=keep: k(io[2].cpu())))
        yield curve
    betas = [torch.cat(values).numpy() for values in seen.values()]
    curve |= {"x": list(seen), "by_input": rounded((b.std(axis=0).mean() for b in betas), 3)}
    curve |= {name: rounded(np.quantile(b, q) for b in betas) for name, q in QUANTILES.items()}
