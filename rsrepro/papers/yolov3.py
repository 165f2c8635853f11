"""What the two YOLOv3 papers share: a baseline at each scale, and its rivals.

notebooks/errata.ipynb gives our reading wherever the papers are silent or in error.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from rsrepro.boxes.anchors import Anchors, fit_anchors
from rsrepro.data.dataset import Dataset
from rsrepro.data.views import Views
from rsrepro.models.anchored.rcnn import RFCN, FasterRCNN
from rsrepro.models.anchored.ssd import SSD
from rsrepro.models.anchored.yolo import YOLOv3
from rsrepro.models.backbones.darknet import Darknet53
from rsrepro.models.detector import DetectorConfig
from rsrepro.training.arm import Arm, Measure, Schedule, Testing

NMS_IOU = 0.45
_PAPER_VIEWS = Views(size=416)
LAPTOP_VIEWS = Views(
    size=96,
    rescale=(0.8, 1.25),
    near_objects=0.7,
    keep_whole=True,
    near_clutter=0.25,
    colour_jitter=0.15,
    balance=1.0,
)
NARROW = {
    "laptop": Darknet53(width=8, groups=8, widest=128),
    "smoke": Darknet53(width=2, groups=2),
}
_LAPTOP_SCHEDULE = Schedule(1500, 24, 8e-3, 0.05, warmup_steps=60, optimiser="muon")
_SMOKE_SCHEDULE = replace(_LAPTOP_SCHEDULE, steps=3, batch=8, warmup_steps=0)
_SMALL_SIDE = 20  # Pixels, for the object at the first quartile of size.


@dataclass(frozen=True)
class Prescription:
    """What one paper says of its training, and what its table needs to be measured."""

    anchors: int
    epochs: int
    warmup_epochs: int
    batch: int
    measures: tuple[Measure, ...]
    laptop_steps: int = _LAPTOP_SCHEDULE.steps
    generated_steps: int = 200
    laptop_by_size: bool = False  # See `YOLOv3`. Paper scale keeps a third on each grid.

    def paper(self, dataset: Dataset) -> Arm:
        epoch = math.ceil(len(dataset.split("train")) / self.batch)
        schedule = Schedule(self.epochs * epoch, self.batch, 1e-3, 5e-4, self.warmup_epochs * epoch)
        return self._arm(dataset, Darknet53(), _PAPER_VIEWS, schedule, pretrained=True)

    def recipe(self, scale: str, dataset: Dataset) -> Arm:
        """The baseline at a scale."""
        if scale == "paper":
            return self.paper(dataset)
        views = LAPTOP_VIEWS.fitted(dataset.rectangles("train"), _SMALL_SIDE)
        if scale == "smoke":
            views = replace(views, zoom=None, levels=1)
        schedule = _SMOKE_SCHEDULE if scale == "smoke" else _LAPTOP_SCHEDULE
        arm = self._arm(dataset, NARROW[scale], views, schedule, pretrained=False)
        arm = arm.with_detector(arm.name, by_size=self.laptop_by_size)
        return arm.shortened(self.generated_steps if dataset.generated else self.laptop_steps)

    def _arm(
        self,
        dataset: Dataset,
        backbone: Darknet53,
        views: Views,
        schedule: Schedule,
        pretrained: bool,
    ) -> Arm:
        anchors = fit_anchors(views.sides_seen(dataset.split("train")), self.anchors)
        testing = Testing(nms_iou=NMS_IOU, measures=self.measures)
        return Arm(
            "baseline", YOLOv3(anchors, backbone=backbone), views, schedule, pretrained, testing
        )


def span_of(anchors: Anchors) -> tuple[float, float]:
    """The sides of squares as large as the first anchor and the last, for a rival's own anchors."""
    low, high = np.sqrt(np.prod(anchors, axis=1))[[0, -1]].round(1).tolist()
    return low, high


def regions_for(side: int) -> tuple[int, int]:
    """Proposals and samples: the usual numbers from 416 px, and in proportion for less."""
    share = min(side / _PAPER_VIEWS.size, 1)
    return round(share * FasterRCNN.proposals), round(share * FasterRCNN.sampled)


def rivals(baseline: Arm, measures: tuple[Measure, ...] = ("costs", "sizes")) -> list[Arm]:
    """SSD, Faster R-CNN and R-FCN, with the baseline's backbone and the span of its anchors."""
    assert isinstance(baseline.detector, YOLOv3)
    backbone, side = baseline.detector.backbone, baseline.views.input_side
    low, high = span_of(baseline.detector.anchors)
    regions = regions_for(side)
    # SSD has no second stage to mend a coarse match, so its boxes grow as fast as its cells do.
    largest = max(high, low * 2**2.5)
    detectors: dict[str, DetectorConfig] = {
        "ssd": SSD((round(low / side, 3), round(largest / side, 3)), backbone=backbone),
        "faster_rcnn": FasterRCNN((low, high), *regions, backbone=backbone),
        "rfcn": RFCN((low, high), *regions, backbone=backbone),
    }
    testing = replace(baseline.testing, measures=measures)
    return [replace(baseline, name=n, detector=d, testing=testing) for n, d in detectors.items()]
