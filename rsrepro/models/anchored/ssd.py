"""SSD (Liu et al., 2016), from torchvision's parts, on the three maps that YOLOv3 reads."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn
lazy from torchvision.models.detection import ssd
lazy from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
lazy from torchvision.models.detection.image_list import ImageList

from rsrepro.boxes.detections import Detections
from rsrepro.models.anchored.on_darknet import DarknetDetector, OnDarknet, above, matched_objects
from rsrepro.models.detector import Detector

_ASPECTS = [[2], [2, 3], [2, 3]]


@dataclass(frozen=True)
class SSD(OnDarknet):
    """Default boxes grow evenly over `sizes`, as shares of the input's side."""

    sizes: tuple[float, float] = (0.07, 0.7)

    def build(self, classes: int) -> Detector:
        return SSDDetector(self, classes)


class SSDDetector(DarknetDetector):
    def __init__(self, config: SSD, classes: int) -> None:
        super().__init__(config)
        # A map has squares of its own scale and of that halfway to the next: six sizes in all.
        scales = config.sizes[0] * (config.sizes[1] / config.sizes[0]) ** (np.arange(4) * 2 / 5)
        defaults = DefaultBoxGenerator(_ASPECTS, scales=scales.tolist(), clip=False)
        head = ssd.SSDHead(
            config.backbone.channels, defaults.num_anchors_per_location(), classes + 1
        )
        # Its own `forward` would resize and normalise again, and cap the boxes.
        self.parts = ssd.SSD(nn.Identity(), defaults, (1, 1), classes + 1, head=head)

    def _outputs(self, images: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The heads' (B, A, …) outputs, and the (A, 4) default boxes."""
        inputs = self.normalise(images)
        maps = self.backbone(inputs)
        outputs = {name: values.float() for name, values in self.parts.head(maps).items()}
        one = ImageList(inputs[:1], [inputs.shape[2:]])
        # Default boxes take the maps' precision, and bf16 is too coarse for them.
        return outputs, self.parts.anchor_generator(one, [x[:1, :1].float() for x in maps])[0]

    def forward(self, images: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        """The batch is mined as one image, or a crop with no object would teach nothing."""
        outputs, defaults = self._outputs(images)
        matched = matched_objects(self.parts.proposal_matcher, targets, defaults, len(images))
        losses = self.parts.compute_loss(
            [{"boxes": targets["boxes"], "labels": targets["labels"] + 1}],
            {name: values.flatten(0, 1)[None] for name, values in outputs.items()},
            [defaults.repeat(len(images), 1)],
            [matched.flatten()],
        )
        return {"box": losses["bbox_regression"], "class": losses["classification"]}

    def detect(self, images: Tensor, min_score: float, halvings: int = 0) -> list[Detections]:
        outputs, defaults = self._outputs(images)
        boxes = self.parts.box_coder.decode_single(
            outputs["bbox_regression"].flatten(0, 1), defaults.repeat(len(images), 1)
        ).unflatten(0, (len(images), -1))
        scores = outputs["cls_logits"].softmax(dim=2)[..., 1:]
        return above(min_score, boxes, scores)
