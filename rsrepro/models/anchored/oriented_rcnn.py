"""Faster R-CNN whose second stage turns each horizontal region into a tilted box (Xia, 2018)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
lazy from torchvision.models.detection.image_list import ImageList

from rsrepro.models.anchored import tilted
from rsrepro.models.anchored.rcnn import FasterRCNN, TwoStageDetector
from rsrepro.models.detector import Detector


@dataclass(frozen=True)
class OrientedFasterRCNN(FasterRCNN):
    """One box serves every class."""

    def build(self, classes: int) -> Detector:
        return _Detector(self, classes)


class _Detector(TwoStageDetector):
    def __init__(self, config: FasterRCNN, classes: int) -> None:
        super().__init__(config, classes)
        self.roi_heads.box_predictor.bbox_pred = nn.Linear(4 * config.channels, 5)

    def second_losses(
        self,
        listed: ImageList,
        maps: dict[str, Tensor],
        proposals: list[Tensor],
        objects: list[dict[str, Tensor]],
    ) -> dict[str, Tensor]:
        regions, nearest, by_image, _ = self.roi_heads.select_training_samples(proposals, objects)
        logits, offsets = self.second_outputs(listed, maps, regions)
        sampled = zip(objects, nearest, by_image, strict=True)
        boxes = torch.cat([own["tilted"][index[labels > 0]] for own, index, labels in sampled])
        labels = torch.cat(by_image)
        error = tilted.loss(offsets[labels > 0], boxes, torch.cat(regions)[labels > 0])
        return {"box": error / max(len(boxes), 1), "class": cross_entropy(logits, labels)}

    def decode(self, offsets: Tensor, proposals: list[Tensor]) -> Tensor:
        return tilted.decode(offsets, torch.cat(proposals))
