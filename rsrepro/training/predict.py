"""Running a trained detector over whole images of any size."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import batched, groupby

import numpy as np
import torch

from rsrepro.boxes.corners import longest_sides
from rsrepro.boxes.detections import Detections
from rsrepro.boxes.nms import nms
from rsrepro.data.tiles import Tile, tiles
from rsrepro.data.views import Level, Views
from rsrepro.models.detector import Detector
from rsrepro.training.arm import Testing
from rsrepro.training.hardware import Hardware

_PIXELS_AT_ONCE = 2**19
_LARGE_BYTES = 2**24


@dataclass(frozen=True)
class Predictor:
    """`model` comes from `Detector.for_testing`. `label_offset` is its training data's."""

    model: Detector
    views: Views
    testing: Testing
    hardware: Hardware
    label_offset: float = 0

    def __call__(self, pixels: np.ndarray) -> Detections:
        """(H, W, 3) RGB bytes → detections in the frame of its labels, with tiles merged."""
        found = Detections.join(map(self._in_level, self.views.pyramid(pixels)))
        found = nms(found, self.testing.nms_iou, self.testing.most_boxes)
        return replace(found, corners=found.corners - self.label_offset)

    def many(self, images: Iterable[np.ndarray]) -> Iterator[Detections]:
        """In order. Small images get a core each, since they keep several cores half idle."""
        cores = torch.get_num_threads()
        spread = cores > 1 and self.hardware.device.type == "cpu"
        try:
            with ThreadPoolExecutor(cores, "detect", torch.set_num_threads, (1,)) as pool:
                for small, run in groupby(images, lambda x: spread and x.nbytes < _LARGE_BYTES):
                    if small:
                        yield from pool.map(self, run, buffersize=2 * cores)
                    else:
                        yield from map(self, run)
        finally:
            torch.set_num_threads(cores)  # The workers' setting is also every later thread's.

    def tiled(self, pixels: np.ndarray) -> Iterator[tuple[Sequence[Tile], torch.Tensor]]:
        """An image's tiles, a batch at a time, with their pixels on the device."""
        grid = tiles(pixels.shape[1], pixels.shape[0], self.views)
        for group in batched(grid, max(_PIXELS_AT_ONCE // grid[0].extent.prod(), 1), strict=False):
            inputs = torch.from_numpy(np.stack([tile.cut(pixels) for tile in group]))
            yield group, inputs.to(self.hardware.device)

    def _in_level(self, level: Level) -> Detections:
        parts = []
        for group, inputs in self.tiled(level.pixels):
            with torch.inference_mode(), self.hardware.autocast():
                outputs = self.model.detect(inputs, self.testing.min_score, level.halvings)
            parts += [tile.own(found) for tile, found in zip(group, outputs, strict=True)]
        found = Detections.join(parts)
        found = found[level.answers_for(longest_sides(found.corners))]
        return replace(found, corners=found.corners / level.factors)
