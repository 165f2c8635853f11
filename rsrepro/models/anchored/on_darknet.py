"""What the anchor-based detectors on Darknet-53 share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor
lazy from torchvision.ops import box_iou

from rsrepro.boxes.corners import bounds, from_bounds, to_corners, to_rectangles
from rsrepro.boxes.detections import Detections
from rsrepro.data.views import View
from rsrepro.models.anchored.tilted import tilted
from rsrepro.models.backbones.darknet import Darknet53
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
        check_batches(size, batch, self.backbone.strides[-1], self.backbone.selective)

    def targets(self, crops: Sequence[View], classes: int) -> dict[str, Tensor]:
        """Every object's xmin, ymin, xmax and ymax, its label, its crop, and its tilted box."""
        owners = np.repeat(np.arange(len(crops)), [len(crop.labels) for crop in crops])
        corners = np.concatenate([crop.corners for crop in crops])
        return {
            "boxes": torch.from_numpy(bounds(corners)).float(),
            "tilted": tilted(torch.from_numpy(to_rectangles(corners))).float(),
            "labels": torch.from_numpy(np.concatenate([crop.labels for crop in crops])),
            "owners": torch.from_numpy(owners),
        }


class DarknetDetector(Detector):
    def __init__(self, config: OnDarknet) -> None:
        super().__init__()
        self.backbone = config.backbone.build()

    def for_testing(self, precision: torch.dtype) -> Self:
        self._fold_batch_norms(precision, "backbone")
        return self.eval()


def above(
    min_score: float, boxes: Tensor, scores: Tensor, counts: Sequence[int] = ()
) -> list[Detections]:
    """(B, N, classes) scores, with (B, N, 4) boxes, (B, N, classes, 4), or (B, N, 5) tilted.

    With each image's `counts`, the first two axes are one. A batch leaves the device at once.
    """
    if not counts:
        counts = [scores.shape[1]] * len(scores)
        boxes, scores = boxes.flatten(0, 1), scores.flatten(0, 1)
    places = (scores > min_score).nonzero()
    rows, labels = places.unbind(dim=1)
    chosen = boxes[rows] if boxes.ndim == 2 else boxes[rows, labels]
    values, kept = (x.cpu().double().numpy() for x in (chosen, scores[rows, labels]))
    corners = from_bounds(values) if values.shape[1] == 4 else to_corners(values)
    found_rows, found_labels = places.cpu().numpy().T
    ends = np.searchsorted(found_rows, np.cumsum(counts[:-1]))
    parts = (np.split(values, ends) for values in (corners, kept, found_labels))
    return [Detections(*one) for one in zip(*parts, strict=True)]


def matched_objects(
    matcher: Callable[[Tensor], Tensor], targets: dict[str, Tensor], anchors: Tensor, images: int
) -> Tensor:
    """(images, A): each anchor's object in the batch, or the matcher's negative code for none."""
    matched = targets["owners"].new_full((images, len(anchors)), -1)
    for index in targets["owners"].unique():
        own = (targets["owners"] == index).nonzero()[:, 0]
        match = matcher(box_iou(targets["boxes"][own], anchors))
        matched[index] = torch.where(match >= 0, own[match.clamp(min=0)], match)
    return matched
