"""RetinaNet (Lin et al., 2017) with tilted boxes, from torchvision's parts."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
lazy from torchvision.models.detection._utils import Matcher
lazy from torchvision.models.detection.retinanet import RetinaNetClassificationHead
lazy from torchvision.ops import sigmoid_focal_loss

from rsrepro.boxes.detections import Detections
from rsrepro.models.anchored import tilted
from rsrepro.models.anchored.on_darknet import OnDarknet, above, matched_objects
from rsrepro.models.anchored.pyramid import PyramidDetector
from rsrepro.models.detector import Detector
from rsrepro.models.layers import FIRST_LOGIT


@dataclass(frozen=True)
class RotatedRetinaNet(OnDarknet):
    """Six sizes of anchor grow evenly over `sizes`, in pixels."""

    sizes: tuple[float, float] = (32.0, 256.0)

    def build(self, classes: int) -> Detector:
        return RetinaNetDetector(self, classes)


class RetinaNetDetector(PyramidDetector):
    def __init__(self, config: RotatedRetinaNet, classes: int) -> None:
        super().__init__(config, config.sizes)
        channels, per_cell = config.backbone.channels[0], self.anchors.num_anchors_per_location()[0]
        norm = partial(nn.GroupNorm, math.gcd(channels // 4, 32))
        # The head for boxes is built as that for classes is, and only this one takes any width.
        self.class_head, self.box_head = (
            RetinaNetClassificationHead(channels, per_cell, outputs, norm_layer=norm)
            for outputs in (classes, 5)
        )
        self.matcher = Matcher(0.5, 0.4, allow_low_quality_matches=True)

    def _outputs(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(B, A, classes) logits and (B, A, 5) offsets, with the (A, 4) anchors."""
        listed, named = self.maps(images)
        maps = list(named.values())
        logits, offsets = (head(maps).float() for head in (self.class_head, self.box_head))
        return logits + FIRST_LOGIT, offsets, self.anchors(listed, maps)[0]

    def forward(self, images: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        logits, offsets, anchors = self._outputs(images)
        matched = matched_objects(self.matcher, targets, anchors, len(images))
        owners, places = (matched >= 0).nonzero(as_tuple=True)
        objects, truth = matched[owners, places], torch.zeros_like(logits)
        truth[owners, places, targets["labels"][objects]] = 1
        counted = (matched != Matcher.BETWEEN_THRESHOLDS)[..., None]
        boxes = offsets[owners, places], targets["tilted"][objects], anchors[places]
        return {
            "box": tilted.loss(*boxes) / max(len(objects), 1),
            "class": (counted * sigmoid_focal_loss(logits, truth)).sum() / max(len(objects), 1),
        }

    def detect(self, images: Tensor, min_score: float, halvings: int = 0) -> list[Detections]:
        logits, offsets, anchors = self._outputs(images)
        return above(min_score, tilted.decode(offsets, anchors), logits.sigmoid())
