"""A feature pyramid (Lin et al., 2017) with anchors, over the three maps that YOLOv3 reads."""

from collections import OrderedDict

import numpy as np
from torch import Tensor, nn
lazy from torchvision.models.detection.anchor_utils import AnchorGenerator
lazy from torchvision.models.detection.image_list import ImageList
lazy from torchvision.ops import FeaturePyramidNetwork

from rsrepro.models.anchored.on_darknet import DarknetDetector, OnDarknet

LEVELS = ["fine", "middle", "coarse"]
_ASPECTS = (0.5, 1.0, 2.0)


class PyramidDetector(DarknetDetector):
    """Six sizes of anchor grow evenly over `sizes`. The pyramid is as wide as the finest map."""

    def __init__(self, config: OnDarknet, sizes: tuple[float, float]) -> None:
        super().__init__(config)
        channels = config.backbone.channels
        self.pyramid = FeaturePyramidNetwork(channels, channels[0], norm_layer=nn.BatchNorm2d)
        by_map = np.geomspace(*sizes, 2 * len(LEVELS)).reshape(-1, 2).tolist()
        self.anchors = AnchorGenerator(by_map, [_ASPECTS] * len(LEVELS))

    def maps(self, images: Tensor) -> tuple[ImageList, dict[str, Tensor]]:
        """In fp32, since torchvision gives anchors the precision of their maps."""
        inputs = self.normalise(images)
        maps = self.pyramid(OrderedDict(zip(LEVELS, self.backbone(inputs), strict=True)))
        listed = ImageList(inputs, [inputs.shape[2:]] * len(inputs))
        return listed, {name: values.float() for name, values in maps.items()}
