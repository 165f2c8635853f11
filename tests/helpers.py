"""Generated inputs that several test files share."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
import torch

from rsrepro.boxes.corners import to_corners
from rsrepro.data.dataset import LabelledImage
from rsrepro.data.views import View
from rsrepro.models.weights import first_model
from rsrepro.training.hardware import Hardware
from rsrepro.training.record import Record

COMMAND = [sys.executable, "-m", "rsrepro"]
needs_cuda = pytest.mark.cuda


def rsrepro(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def random_rectangles(rng, count, extent=100.0, longest=60.0):
    length = rng.uniform(5, longest, count)
    centres = rng.uniform(0, extent, (count, 2))
    width = length / rng.uniform(1, 10, count)
    return np.column_stack([centres, length, width, rng.uniform(0, np.pi, count)])


def shapely_iou(first, second):
    first, second = shapely.polygons(first), shapely.polygons(second)
    # On a grid, since the default overlay can itself fail on edges that nearly coincide.
    overlap = shapely.area(shapely.intersection(first, second, grid_size=1e-10))
    return overlap / (shapely.area(first) + shapely.area(second) - overlap)


def square(x, y, side=10):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side]]


def image_of(corners, name="image", classes=None, difficult=None, source=None):
    corners = np.array(corners, dtype=float).reshape(-1, 4, 2)
    difficult = np.array(difficult or [False] * len(corners), dtype=bool)
    return LabelledImage(
        name, corners, tuple(classes or ["ship"] * len(corners)), difficult, source
    )


def ssdd_xml(boxes, name="ship"):
    objects = [
        f"<object>\n<name>{name}</name>\n<difficult>0</difficult>\n<rotated_bndbox>\n"
        + "".join(f"<x{i}>{x}</x{i}>\n<y{i}>{y}</y{i}>\n" for i, (x, y) in enumerate(box, 1))
        + "</rotated_bndbox>\n</object>\n"
        for box in boxes
    ]
    return f"<annotation>\n{''.join(objects)}</annotation>\n"


def write_ssdd(folder, train=8, test=4):
    """A small, easy set in SSDD's layout: two bright bars on noise in each image."""
    rng = np.random.default_rng(1)
    for part in ("JPEGImages", "Annotations", "ImageSets/Main"):
        (folder / part).mkdir(parents=True)
    names = [f"{index:06}" for index in range(train + test)]
    for name in names:
        bars = [[x, rng.uniform(20, 44), 26, 12, rng.uniform(0, np.pi)] for x in (20, 60)]
        corners = to_corners(np.array(bars)).round().astype(np.int32)
        pixels = cv2.fillPoly(rng.integers(0, 60, (64, 80, 3), np.uint8), corners, (230, 230, 230))
        (folder / "JPEGImages" / f"{name}.jpg").write_bytes(cv2.imencode(".jpg", pixels)[1])
        (folder / "Annotations" / f"{name}.xml").write_text(ssdd_xml(corners))
    (folder / "ImageSets/Main/train.txt").write_text("\n".join(names[:train]))
    (folder / "ImageSets/Main/test.txt").write_text("\n".join(names[train:]))
    return folder


def made_up_record(arm, seed, ap50, ap75=30.0, resampled_by=(0, 0), **changes):
    """A record with chosen scores. `resampled_by` is what each resample adds to them."""
    scores = {"ap50": ap50, "ap75": ap75, "ap50_voc07": ap50, "ap75_voc07": ap75}
    record = Record(
        arm=arm,
        seed=seed,
        config={"testing.difficult": "ignore"},
        data={
            "name": "ssdd",
            "fingerprint": "f",
            "whole": True,
            "generated": False,
            "classes": ["ship"],
            "scored_classes": ["ship"],
            "images": {"train": 8, "test": 4},
            "objects": {"train": 16, "test": 8},
            "notes": [],
        },
        weights=None,
        code="c",
        commit=None,
        versions={"torch": "2"},
        hardware={"name": "a processor", "threads": 2, "precision": "fp32"},
        finished="2020-01-01T00:00:00+00:00",
        seconds={"train": 1.0, "test": 1.0},
        scores=scores | {"parameters": 7287159},
        resamples={name: [value + by for by in resampled_by] for name, value in scores.items()},
        curves={
            "loss": {"x": [1, 2], "heatmap": [2.0, 1.0]},
            "precision_recall": {"x": [0, 100], "ap50": [100, 0], "ap75": [50, 0]},
            "ap_by_iou": {"x": [0.5, 0.75], "ap": [ap50, ap75]},
            "ap_by_aspect": {"x": ["1–2"], "objects": [8], "ap50": [ap50], "ap75": [ap75]},
        },
        context={},
    )
    return replace(record, **changes)


def overfitted(config, views, steps=100, device="cpu"):
    """The best box in each of two views, after a first step on empty ones and the rest on them."""
    hardware = Hardware.choose(device)
    model = hardware.place(first_model(config, 2, 0, None))
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    empty = [View(0 * view.pixels, view.corners[:0], view.labels[:0]) for view in views]
    for step in range(steps):
        # Over two images, BatchNorm's running variance is up to twice the batch's own.
        for layer in model.modules() if step == steps // 3 else ():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.eval()
        batch = views if step else empty
        images = torch.from_numpy(np.stack([view.pixels for view in batch])).to(device)
        targets = {name: value.to(device) for name, value in config.targets(batch, 2).items()}
        optimiser.param_groups[0]["lr"] = 1e-2 * min(step / 5, (1 - step / steps) ** 2)
        with hardware.autocast():
            losses = model(images, targets)
        sum(losses.values()).backward()
        optimiser.step()
        optimiser.zero_grad()
    with torch.inference_mode(), hardware.autocast():
        found = model.for_testing(hardware.precision).detect(images, 0.02)
        assert not any(map(len, model.detect(images, 1)))
    return [boxes.best_first()[:1] for boxes in found]
