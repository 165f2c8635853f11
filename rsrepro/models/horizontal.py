"""What the detectors of horizontal boxes on Darknet-53 share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rsrepro.boxes.corners import bounds, from_bounds
from rsrepro.boxes.detections import Detections
from rsrepro.data.views import View
from rsrepro.models.darknet import STRIDES, Darknet53
from rsrepro.models.detector import Detector
from rsrepro.models.layers import check_batches


@dataclass(frozen=True, kw_only=True)
class OnDarknet:
    """A `DetectorConfig` but for `build`."""

    backbone: Darknet53 = field(default_factory=Darknet53)

    @property
    def imagenet_weights(self) -> str:
        return self.backbone.imagenet_weights

    def check_input(self, size: int, batch: int) -> None:
        check_batches(size, batch, STRIDES[-1], self.backbone.selective)

    def targets(self, crops: Sequence[View], classes: int) -> dict[str, Tensor]:
        """Every object's xmin, ymin, xmax and ymax, its label, and the index of its crop."""
        owners = np.repeat(np.arange(len(crops)), [len(crop.labels) for crop in crops])
        return {
            "boxes": torch.from_numpy(bounds(np.concatenate([c.corners for c in crops]))).float(),
            "labels": torch.from_numpy(np.concatenate([crop.labels for crop in crops])),
            "owners": torch.from_numpy(owners),
        }


class HorizontalDetector(Detector):
    def __init__(self, config: OnDarknet) -> None:
        super().__init__()
        self.backbone = config.backbone.build()

    def for_testing(self, precision: torch.dtype) -> Self:
        self._fold_batch_norms(precision, "backbone")
        return self.eval()


def above(min_score: float, boxes: Tensor, scores: Tensor) -> Detections:
    """One image's (N, 4) boxes, or (N, classes, 4), with their (N, classes) scores."""
    rows, labels = (scores > min_score).nonzero(as_tuple=True)
    chosen = boxes[rows] if boxes.ndim == 2 else boxes[rows, labels]
    edges, kept = (x.cpu().double().numpy() for x in (chosen, scores[rows, labels]))
    return Detections(from_bounds(edges), kept, labels.cpu().numpy())
