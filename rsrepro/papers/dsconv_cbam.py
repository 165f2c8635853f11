"""CenterNet on Hourglass-104, with depthwise-separable convolutions and CBAM (Wei et al.).

notebooks/errata.ipynb gives our reading wherever our copy of the paper is silent.
"""

import math
from dataclasses import replace

from rsrepro.boxes.anchors import fit_anchors
from rsrepro.data.dataset import Dataset
from rsrepro.data.generated.district import district_dataset
from rsrepro.data.tiled_scenes import Tiling
from rsrepro.data.views import Views
from rsrepro.losses.focal import HeatmapFocalLoss
from rsrepro.models.anchored.yolo import YOLOv3
from rsrepro.models.backbones.darknet import Darknet53
from rsrepro.models.backbones.hourglass import Hourglass104
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.size import SizeCode
from rsrepro.papers import yolov3
from rsrepro.papers.claims import LOST, Difference, Ratio, Table, Tie
from rsrepro.training.arm import Arm, Measure, Schedule, Testing

# The paper's "α = 2" is the exponent that we call γ. Unlike VR-CenterNet's, its loss has no factor.
_NETWORK = CenterNet(SizeCode(), Hourglass104(), heatmap_loss=HeatmapFocalLoss(alpha=1))
_EPOCHS, _BATCH = 90, 4
_RATE_AN_IMAGE = 2.5e-4 / 29  # Objects as Points trains Hourglass-104 in batches of 29.
_MEASURES: tuple[Measure, ...] = ("coco", "scenes", "objects", "full_size")
_PAPER_TESTING = Testing(
    min_score=0.01, nms_iou=1, difficult="count", measures=(*_MEASURES, "losses"), most_boxes=100
)
# The least input that Hourglass-104 takes is 128 px. Four crops in it show four times the places.
_LAPTOP_VIEWS = replace(yolov3.LAPTOP_VIEWS, size=64, mosaic=2, sharp=True, balance=0.5)
_LAPTOP_SCHEDULE = Schedule(1000, 16, 16e-3, 0.05, warmup_steps=60, optimiser="muon")
_SMALL_SIDE = 15  # Pixels, for the object at the first quartile of size.


def paper(dataset: Dataset) -> Arm:
    steps = _EPOCHS * math.ceil(len(dataset.split("train")) / _BATCH)
    return Arm(
        "baseline",
        _NETWORK,
        Views(512, zoom=0.5, rescale=(0.6, 1.3)),
        Schedule(steps, _BATCH, float(f"{_RATE_AN_IMAGE * _BATCH:.3g}"), weight_decay=0),
        testing=_PAPER_TESTING,
    )


def recipe(scale: str, dataset: Dataset) -> Arm:
    """The baseline at a scale."""
    if scale == "paper":
        return paper(dataset)
    arm = Arm(
        "baseline",
        replace(_NETWORK, backbone=Hourglass104(width=32), head_width=64),
        _LAPTOP_VIEWS.fitted(dataset.rectangles("train"), _SMALL_SIDE),
        _LAPTOP_SCHEDULE,
        # The small inputs of one tile overlap, and so find an object more than once.
        testing=replace(_PAPER_TESTING, nms_iou=yolov3.NMS_IOU),
    )
    if scale == "laptop":
        return arm.with_schedule(batch=6).shortened(100) if dataset.generated else arm
    smoke = replace(
        arm.with_schedule(batch=4).shortened(2),
        detector=replace(_NETWORK, backbone=Hourglass104(width=4), head_width=4),
        views=replace(arm.views, size=arm.views.input_side, mosaic=1, zoom=None, levels=1),
    )
    return smoke.with_testing(measures=(*_MEASURES[:-1], "losses"))


def rivals(baseline: Arm, dataset: Dataset) -> list[Arm]:
    """YOLOv3, SSD and Faster R-CNN, on a Darknet-53 that is narrowed as the baseline is."""
    assert isinstance(baseline.detector, CenterNet)
    share = min(2 * baseline.detector.backbone.channels / Hourglass104.width, 1)
    width = max(round(share * Darknet53.width), 2)
    # Below paper scale objects are shrunk, so the rivals' finest map has CenterNet's stride.
    backbone = Darknet53(width, stages=4) if share < 1 else Darknet53()
    anchors = fit_anchors(baseline.views.sides_seen(dataset.split("train")), 9)
    measures = tuple(name for name in baseline.testing.measures if name != "losses")
    yolo = replace(
        baseline,
        name="yolov3",
        detector=YOLOv3(anchors, by_size=True, backbone=backbone),
        testing=replace(baseline.testing, nms_iou=yolov3.NMS_IOU, measures=measures),
    )
    return [*(arm for arm in yolov3.rivals(yolo, measures) if arm.name != "rfcn"), yolo]


def _only_v15_is_the_papers(dataset: Dataset) -> Dataset:
    if dataset.name != "dota" or "container-crane" in dataset.classes:
        return dataset
    note = "These labels have no container crane, so they are not the whole of the paper's v1.5."
    return replace(dataset, whole=False, notes=(*dataset.notes, note))


def _gain(text: str, metric: str, printed: float | None = None, sign: int = 1) -> Difference:
    return Difference(text, metric, "dsconv_cbam", "baseline", printed, sign)


_RIVALS = {"ssd": "SSD", "yolov3": "YOLOv3"}
DSCONV_CBAM = Table(
    target="dsconv-cbam",
    title="CenterNet with depthwise-separable convolutions and CBAM",
    source="CenterNet with depthwise-separable convolutions and CBAM",
    datasets=("dota",),
    generate=district_dataset,
    narrow=_only_v15_is_the_papers,
    tiling=Tiling(),
    recipe=recipe,
    paper_recipe=paper,
    printed={arm: {"ap50": LOST} for arm in ("baseline", "dsconv_cbam", "faster_rcnn", *_RIVALS)},
    claims=(
        _gain("DSConv with CBAM raises AP50", "ap50", 9.7),
        _gain("The same, over the common classes (ours)", "ap50_common"),
        _gain("The same, on merged scenes (ours)", "ap50_scenes"),
        _gain("An image takes less time (ms, at full size)", "full_size_ms", -4),
        _gain("The total loss ends lower", "last_loss", -0.5),
        _gain("It falls sooner (its mean over the run)", "mean_loss", sign=-1),
        _gain("Recall of small objects rises", "coco/ar_small"),
        _gain("It raises ships' AP50", "ap50/ship"),
        _gain("It raises small vehicles' AP50", "ap50/small-vehicle"),
        _gain("It raises harbors' AP50", "ap50/harbor"),
        Tie("Its AP50 is within 3 of Faster R-CNN's", "ap50", "dsconv_cbam", "faster_rcnn", 3),
        Ratio("It is faster than Faster R-CNN", "full_size_ms", "faster_rcnn", "dsconv_cbam", 138),
        *(Difference(f"It beats {n}", "ap50", "dsconv_cbam", arm) for arm, n in _RIVALS.items()),
        *(
            Difference(f"{name} takes longer (ms)", "full_size_ms", arm, "dsconv_cbam")
            for arm, name in _RIVALS.items()
        ),
        Difference("DSConv alone raises AP50 (ours)", "ap50", "dsconv", "baseline"),
        Difference("CBAM alone raises AP50 (ours)", "ap50", "cbam", "baseline"),
    ),
    smoke_images=(2, 2),
    tables=("tiles_and_scenes", "coco_figures", "class_counts", "full_size"),
    pictures={"tiles": (), "detections": ("baseline", "dsconv_cbam")},
    figures=("differences", "scores_by_arm", "four_losses"),
)
