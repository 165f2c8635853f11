"""Faster R-CNN (Ren et al., 2015) and R-FCN (Dai et al., 2016), from torchvision's parts."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
lazy from torchvision.models.detection import faster_rcnn
lazy from torchvision.models.detection.image_list import ImageList
lazy from torchvision.ops import MultiScaleRoIAlign, ps_roi_align

from rsrepro.boxes.detections import Detections
from rsrepro.models.anchored.on_darknet import OnDarknet, above
from rsrepro.models.anchored.pyramid import LEVELS, PyramidDetector
from rsrepro.models.detector import Detector


@dataclass(frozen=True)
class FasterRCNN(OnDarknet):
    """Six sizes of anchor grow evenly over `sizes`, in pixels. Regions are pooled to `bins`²."""

    sizes: tuple[float, float] = (32.0, 256.0)
    proposals: int = 300  # For each input, which can hold no more objects than this.
    sampled: int = 128  # Of them, to train the second stage on.
    bins: int = 7

    @property
    def channels(self) -> int:
        """The pyramid's: 256 at full width."""
        return self.backbone.channels[0]

    def second_stage(self, classes: int) -> tuple[nn.Module, nn.Module, nn.Module]:
        """What pools regions, what works on them, and what gives their scores and offsets."""
        return (
            MultiScaleRoIAlign(LEVELS, self.bins, sampling_ratio=2),
            faster_rcnn.TwoMLPHead(self.channels * self.bins**2, 4 * self.channels),
            faster_rcnn.FastRCNNPredictor(4 * self.channels, classes),
        )

    def build(self, classes: int) -> Detector:
        return TwoStageDetector(self, classes)


@dataclass(frozen=True)
class RFCN(FasterRCNN):
    """No layer with weights runs on a region."""

    def second_stage(self, classes: int) -> tuple[nn.Module, nn.Module, nn.Module]:
        pool = PositionSensitive(self.channels, classes, self.bins, self.backbone.strides[0])
        return pool, nn.Identity(), _Votes(classes)


class PositionSensitive(nn.Module):
    """Each bin of a region reads score maps of its own, and the bins vote (R-FCN, eq. 1)."""

    def __init__(self, channels: int, classes: int, bins: int, stride: int) -> None:
        super().__init__()
        self.bins, self.stride = bins, stride
        self.score_maps = nn.Sequential(
            nn.Conv2d(channels, 4 * channels, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(4 * channels, (classes + 4) * bins**2, 1),
        )

    def forward(self, maps: dict[str, Tensor], regions: list[Tensor], _sizes: object) -> Tensor:
        """(regions, classes + 4), from the finest map."""
        scores = self.score_maps(maps[LEVELS[0]]).contiguous()
        return ps_roi_align(scores, regions, self.bins, 1 / self.stride, 2).mean((2, 3))


class _Votes(nn.Module):
    """As in R-FCN, one box serves every class."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def forward(self, votes: Tensor) -> tuple[Tensor, Tensor]:
        return votes[:, : self.classes], votes[:, self.classes :].repeat(1, self.classes)


class TwoStageDetector(PyramidDetector):
    """Both stages run in fp32."""

    def __init__(self, config: FasterRCNN, classes: int) -> None:
        super().__init__(config, config.sizes)
        pool, head, predictor = config.second_stage(classes + 1)
        stand_in = nn.Identity()
        vars(stand_in)["out_channels"] = config.channels
        # Only its two stages: its own `forward` would resize and normalise again.
        whole = faster_rcnn.FasterRCNN(
            stand_in,
            rpn_anchor_generator=self.anchors,
            rpn_pre_nms_top_n_train=4 * config.proposals,
            rpn_pre_nms_top_n_test=4 * config.proposals,
            rpn_post_nms_top_n_train=config.proposals,
            rpn_post_nms_top_n_test=config.proposals,
            box_batch_size_per_image=config.sampled,
            box_head=head,
            box_predictor=predictor,
        )
        self.rpn, self.roi_heads = whole.rpn, whole.roi_heads
        self.roi_heads.box_roi_pool = pool

    def forward(self, images: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        listed, maps = self.maps(images)
        targets = targets | {"labels": targets["labels"] + 1}  # 0 is background.
        objects = [
            {name: values[targets["owners"] == index] for name, values in targets.items()}
            for index in range(len(images))
        ]
        with torch.autocast(images.device.type, enabled=False):
            proposals, first = self.rpn(listed, maps, objects)
            return self.second_losses(listed, maps, proposals, objects) | {
                "proposal box": first["loss_rpn_box_reg"],
                "confidence": first["loss_objectness"],
            }

    def second_losses(
        self,
        listed: ImageList,
        maps: dict[str, Tensor],
        proposals: list[Tensor],
        objects: list[dict[str, Tensor]],
    ) -> dict[str, Tensor]:
        _, losses = self.roi_heads(maps, proposals, listed.image_sizes, objects)
        return {"box": losses["loss_box_reg"], "class": losses["loss_classifier"]}

    def second_outputs(
        self, listed: ImageList, maps: dict[str, Tensor], regions: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Each region's logits and offsets."""
        stage = self.roi_heads
        pooled = stage.box_roi_pool(maps, regions, listed.image_sizes)
        return stage.box_predictor(stage.box_head(pooled))

    def decode(self, offsets: Tensor, proposals: list[Tensor]) -> Tensor:
        """Boxes as `above` takes them, without the background's."""
        boxes = self.roi_heads.box_coder.decode(offsets, proposals)
        return boxes.reshape(len(offsets), offsets.shape[1] // 4, 4)[:, 1:]

    def detect(self, images: Tensor, min_score: float, halvings: int = 0) -> list[Detections]:
        """torchvision's own last step would cap the boxes, and cut them at a tile's edge."""
        listed, maps = self.maps(images)
        with torch.autocast(images.device.type, enabled=False):
            proposals, _ = self.rpn(listed, maps)
            logits, offsets = self.second_outputs(listed, maps, proposals)
        counts = [len(regions) for regions in proposals]
        scores = logits.softmax(dim=1)[:, 1:]
        return above(min_score, self.decode(offsets, proposals), scores, counts)
