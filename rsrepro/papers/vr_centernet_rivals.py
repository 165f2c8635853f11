"""VR-CenterNet's Tables 1 and 2: what it quotes from other papers, and the rivals that we train."""

from dataclasses import replace

from rsrepro.boxes.anchors import fit_anchors
from rsrepro.data.dataset import Dataset
from rsrepro.fast import recipe as fast
from rsrepro.models.anchored.oriented_rcnn import OrientedFasterRCNN
from rsrepro.models.anchored.retinanet import RotatedRetinaNet
from rsrepro.models.anchored.yolo import YOLOv3
from rsrepro.models.backbones.darknet import Darknet53
from rsrepro.models.detector import DetectorConfig
from rsrepro.papers import vr_centernet, vr_centernet_modules, yolov3
from rsrepro.papers.claims import Difference, Score
from rsrepro.training.arm import Arm, Testing


def _whole(baseline: Arm) -> Arm:
    """Table 4's baseline with both modules, and with what these two tables measure."""
    arm = baseline.with_backbone("vr_centernet", activation="sa", context="gc_sal")
    return replace(arm, testing=Testing(measures=("costs", "angles", "enclosing", "subsets")))


PAPER = _whole(vr_centernet_modules.PAPER)
_LAPTOP_WIDTH, _LAPTOP_HEADS = 8, 64
# Shrunken objects can be smaller than a cell at stride 8. Four stages have DLAs' strides.
_DARKNETS = {
    "laptop": Darknet53(width=12, widest=128, stages=4),
    "smoke": replace(yolov3.NARROW["smoke"], stages=4),
}
# Where an arm did better than at the baseline's rate. docs/scales.md has the search.
_LAPTOP_RATES = {"horizontal": 16e-3, "retinanet": 4e-3, "yolov3": 16e-3, "faster_rcnn": 16e-3}
_SMOKE_STEPS = 2
_DARKNET_SIZE = 64  # Its deepest map must be more than one cell.


def recipe(scale: str, dataset: Dataset) -> Arm:
    """VR-CenterNet with all its modules, trained as in Table 4 but narrower below paper scale."""
    arm = vr_centernet_modules.recipe(scale, dataset)
    if scale == "laptop":
        arm = arm.with_detector(arm.name, head_width=_LAPTOP_HEADS)
        arm = arm.with_backbone(arm.name, width=_LAPTOP_WIDTH)
    if scale == "smoke":
        arm = arm.shortened(_SMOKE_STEPS)
        arm = replace(arm, views=replace(arm.views, size=_DARKNET_SIZE, zoom=None))
    return _whole(arm)


def anchor_based(baseline: Arm, dataset: Dataset, scale: str) -> list[Arm]:
    """Rotated RetinaNet, rotated YOLOv3 and oriented Faster R-CNN, all on Darknet-53."""
    backbone = _DARKNETS.get(scale, Darknet53())
    anchors = fit_anchors(baseline.views.sides_seen(dataset.split("train")), 9)
    low, high = yolov3.span_of(anchors)
    regions = yolov3.regions_for(baseline.views.size)
    detectors: dict[str, DetectorConfig] = {
        "retinanet": RotatedRetinaNet((low, high), backbone=backbone),
        "yolov3": YOLOv3(anchors, oriented=True, by_size=True, backbone=backbone),
        "faster_rcnn": OrientedFasterRCNN((low, high), *regions, backbone=backbone),
    }
    return [replace(baseline, name=name, detector=one) for name, one in detectors.items()]


def at_own_rate(arm: Arm, scale: str) -> Arm:
    """With the learning rate that suited it best. Only the laptop scale has been searched."""
    if scale != "laptop" or arm.name not in _LAPTOP_RATES:
        return arm
    return arm.with_schedule(learning_rate=_LAPTOP_RATES[arm.name])


def fast_recipe(baseline: Arm, dataset: Dataset) -> Arm:
    """Our own recipe, from scratch, on as many crops as the baseline sees."""
    arm = fast.recipe(dataset, 1, pretrained=False)
    crops_a_step = arm.schedule.batch * arm.views.mosaic**2
    steps = max(baseline.schedule.steps * baseline.schedule.batch // crops_a_step, 1)
    return arm.with_schedule(steps=steps).with_testing(measures=baseline.testing.measures)


def _beats(name: str, arm: str, printed: float | None = None) -> Difference:
    return Difference(f"VR-CenterNet beats {name}", "ap50", PAPER.name, arm, printed)


_OF_THE_CODE = (
    _beats("angle regression (implied)", "angle"),
    Difference(
        "Angles err more near horizontal (°; implied)",
        "boundary_angle_error",
        "angle",
        PAPER.name,
    ),
    _beats("horizontal boxes (implied)", "horizontal"),
)
_COLUMNS = ("detector", "backbone", "anchor-free", "input")
TABLE1 = replace(
    vr_centernet.TABLE3,
    target="table1",
    title="VR-CenterNet, Table 1: ships, beside other detectors",
    recipe=recipe,
    paper_recipe=lambda _: PAPER,
    printed={PAPER.name: {"ap50": 88.48}, "csl": {"ap50": 89.62}},
    quoted=(
        (*_COLUMNS, "mAP50"),
        ("BL2", "ResNet-101", "no", "half size", "69.60"),
        ("R2CNN", "VGG-16", "no", "800 × 800", "73.07"),
        ("RoI Transformer", "ResNet-101", "no", "512 × 800", "86.20"),
        ("IENet", "ResNet-101", "yes", "1024 × 1024", "75.01"),
        ("OriCenterness", "ResNet-101", "yes", "800 × 800", "78.15"),
        ("CSL", "ResNet-101", "no", "800 × 800", "89.62"),
        ("SAR", "ResNet-101", "yes", "896 × 896", "88.45"),
        ("RIE", "HRGANet-W48", "no", "800 × 800", "91.27"),
        ("VR-CenterNet", "DLAs", "yes", "640 × 640", "88.48"),
    ),
    claims=(
        *_OF_THE_CODE,
        Difference("CSL beats VR-CenterNet", "ap50", "csl", PAPER.name, printed=1.14),
        Score("VR-CenterNet reaches its AP50", "ap50", PAPER.name, printed=88.48),
    ),
    smoke_images=(8, 2),
    tables=("quoted", "trained", "by_subset"),
    pictures={"detections": (PAPER.name, "angle")},
    illustrations=(),
    figures=("differences", "accuracy_and_speed", "precision_recall", "angle_errors"),
)
TABLE2 = replace(
    TABLE1,
    target="table2",
    title="VR-CenterNet, Table 2: cars and planes, beside other detectors",
    datasets=vr_centernet_modules.TABLE4.datasets,
    generate=vr_centernet_modules.TABLE4.generate,
    printed={
        PAPER.name: {"ap50": 90.35},
        "retinanet": {"ap50": 87.57},
        "yolov3": {"ap50": 82.08},
        "faster_rcnn": {"ap50": 88.36},
    },
    quoted=(
        (*_COLUMNS, "car", "plane", "mAP50"),
        ("Faster R-CNN", "ResNet-50", "no", "800 × 800", "86.87", "89.86", "88.36"),
        ("RoI Transformer", "ResNet-50", "no", "800 × 800", "88.02", "90.02", "89.02"),
        ("RIDet-Q", "ResNet-50", "no", "800 × 800", "88.50", "89.96", "89.23"),
        ("R-YOLOv3", "Darknet-53", "no", "800 × 800", "74.63", "89.52", "82.08"),
        ("R-RetinaNet", "ResNet-50", "no", "800 × 800", "84.64", "90.51", "87.57"),
        ("VR-CenterNet", "DLAs", "yes", "640 × 640", "86.31", "94.39", "90.35"),
    ),
    claims=(
        _beats("rotated RetinaNet", "retinanet", 2.78),
        _beats("rotated YOLOv3", "yolov3", 8.27),
        _beats("Faster R-CNN", "faster_rcnn", 1.99),
        *_OF_THE_CODE,
        Score("VR-CenterNet reaches its AP50", "ap50", PAPER.name, printed=90.35),
    ),
    pictures={"detections": (PAPER.name, "retinanet")},
)
