"""Running a trained detector over whole images, at the input size that it was trained on."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch

from rsrepro.boxes.detections import Detections
from rsrepro.boxes.nms import nms
from rsrepro.data.tiles import tiles
from rsrepro.models.detector import Detector
from rsrepro.training.arm import Arm
from rsrepro.training.hardware import Hardware

_PIXELS_AT_ONCE = 2**19


def predict(
    model: Detector,
    arm: Arm,
    images: Iterable[np.ndarray],
    hardware: Hardware,
    label_offset: float = 0,
) -> Iterator[Detections]:
    """Each image's detections in the frame of its labels, with tiles merged."""
    model.eval()
    views = arm.views
    batch = max(_PIXELS_AT_ONCE // views.size**2, 1)
    for image in images:
        pixels, factors = views.zoomed(image)
        grid = tiles(pixels.shape[1], pixels.shape[0], views.size, views.tile_overlap)
        parts = []
        for start in range(0, len(grid), batch):
            group = grid[start : start + batch]
            inputs = torch.from_numpy(np.stack([tile.cut(pixels) for tile in group]))
            with torch.inference_mode(), hardware.autocast():
                outputs = model.detect(inputs.to(hardware.device), arm.testing.min_score)
            parts += [tile.own(found) for tile, found in zip(group, outputs, strict=True)]
        found = nms(Detections.join(parts), arm.testing.nms_iou)
        yield replace(found, corners=found.corners / factors - label_offset)
