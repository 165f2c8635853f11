"""Measuring a trained network: what it costs, and what goes on inside it."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from statistics import median
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from rsrepro.data.dataset import LabelledImage
from rsrepro.metrics.scores import rounded
from rsrepro.models.adaptive import Beta
from rsrepro.training.predict import PIXELS_AT_ONCE, Predictor

_TIMED_IMAGES = 5
QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


def sizes(model: nn.Module) -> dict[str, float]:
    """A megabyte is 10⁶ bytes of fp32 parameters."""
    parameters = sum(parameter.numel() for parameter in model.parameters())
    return {"parameters": parameters, "megabytes": 4 * parameters / 1e6}


def multiply_adds(predictor: Predictor) -> int:
    """Of the convolutions and products for one input of the training size that holds no object."""
    side = predictor.views.size
    blank = torch.zeros(1, side, side, 3, dtype=torch.uint8, device=predictor.hardware.device)
    with torch.no_grad(), predictor.hardware.autocast(), FlopCounterMode(display=False) as counter:
        predictor.model.detect(blank, min_score=1)
    return counter.get_total_flops() // 2


def seconds_an_image(predictor: Predictor, images: Sequence[LabelledImage]) -> float:
    """From pixels to merged boxes, one image at a time: the median, after one to warm up."""
    times = []
    for index in np.linspace(0, len(images) - 1, 1 + min(_TIMED_IMAGES, len(images))).astype(int):
        pixels, started = images[index].pixels(), time.perf_counter()
        predictor(pixels)
        times.append(time.perf_counter() - started)
    return median(times[1:])


def activation(predictor: Predictor, pixels: np.ndarray) -> np.ndarray:
    """(H, W): the mean magnitude of the backbone's output over an image.

    The network sees it in tiles of the training size, since SA and GC pool over their input.
    """
    side, scaled = predictor.views.size, next(predictor.views.pyramid(pixels)).pixels
    height, width = scaled.shape[:2]
    padded = torch.from_numpy(np.pad(scaled, ((0, -height % side), (0, -width % side), (0, 0))))
    grid = padded.unflatten(0, (-1, side)).unflatten(2, (-1, side)).transpose(1, 2)
    with torch.inference_mode(), predictor.hardware.autocast():
        maps = [
            predictor.model.features(tiles.to(predictor.hardware.device)).float().abs().mean(dim=1)
            for tiles in grid.flatten(0, 1).split(max(PIXELS_AT_ONCE // side**2, 1))
        ]
    cells = torch.cat(maps).unflatten(0, grid.shape[:2]).transpose(1, 2).flatten(2).flatten(0, 1)
    nearest = cv2.INTER_NEAREST_EXACT
    whole = cv2.resize(cells.cpu().numpy(), padded.shape[1::-1], interpolation=nearest)
    return cv2.resize(whole[:height, :width], pixels.shape[1::-1], interpolation=nearest)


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
