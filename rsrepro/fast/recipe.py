"""The fast recipe, fitted to a data set's objects. docs/fast.md says how it was chosen."""

import math
from dataclasses import replace

import numpy as np

from rsrepro.data.dataset import Dataset
from rsrepro.data.views import LONGEST, Views, levels_for
from rsrepro.losses.focal import SoftFocalLoss
from rsrepro.models.backbones.resnet import ResNetTrunk
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.log import LogCode
from rsrepro.models.heatmap import EllipticalHeatmap
from rsrepro.training.arm import Arm, Schedule, Testing

_SMALL_SIDE = 2.7  # A small object of n pixels a side is shrunk to this times √n.
_LONG_MINUTES, _LONG_STEPS = 20, 20_000
_CROPS = (64, 80, 96)


def recipe(dataset: Dataset, steps: int, pretrained: bool, minutes: float | None = None) -> Arm:
    """For so many steps or, where the clock ends the run, for so many minutes."""
    rectangles = dataset.rectangles("train")
    upright = bool((np.abs(np.sin(2 * rectangles[:, 4])) < 1e-6).all())
    is_long = minutes >= _LONG_MINUTES if minutes else steps >= _LONG_STEPS
    width = 64 if pretrained or is_long else 32
    network = CenterNet(
        LogCode(weight=4, upright=upright),
        ResNetTrunk(width, blocks=(1, 1, 1), channels=width, centred=True),
        head_width=64,
        heatmap=EllipticalHeatmap(),
        heatmap_loss=SoftFocalLoss(),
        spread=0.15,
        knows_level=True,
        shares_turns=True,
    )
    views = _views(rectangles)
    return Arm(
        "fast",
        network,
        # A horizontal box does not say where its object's corners go when it is turned.
        replace(views, rotate=0.0) if upright else views,
        Schedule(steps, 4, 12e-3, 0.05, warmup_steps=40, optimiser="muon"),
        pretrained,
        Testing(min_score=0.05, nms_iou=0.2),
    )


def _views(rectangles: np.ndarray) -> Views:
    """Shrink until small objects are a few cells wide, and leave long ones to a pyramid."""
    length, width = rectangles[:, 2:4].T
    small = np.quantile(np.sqrt(length * width), 0.25)
    zoom = float(f"{min(_SMALL_SIDE / math.sqrt(small), 1):.2g}")
    usual, longest = zoom * np.quantile(length, [0.75, 0.995])
    size = next((side for side in _CROPS if usual <= LONGEST * side), _CROPS[-1])
    return Views(
        size,
        zoom,
        rescale=(0.8, 1.25),
        near_objects=0.65,
        keep_whole=True,
        near_clutter=0.3,
        colour_jitter=0.15,
        rotate=0.3,
        sharp=True,
        balance=0.5,
        levels=levels_for(longest, size),
        mosaic=2,
        largest_tile=1024,
        tile_overlap=0.125,
    )
