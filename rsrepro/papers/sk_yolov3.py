"""SK-YOLOv3: selective kernels and weighted anchor clustering."""

from functools import partial

from rsrepro.data.dataset import Dataset
from rsrepro.data.generated.landscape import landscape_dataset
from rsrepro.data.splits import only_classes
from rsrepro.papers.claims import Difference, Ratio, Score, Table
from rsrepro.papers.yolov3 import Prescription

PRESCRIBED = Prescription(
    anchors=9,
    epochs=150,
    warmup_epochs=6,
    batch=16,
    measures=("costs", "sizes", "weather", "anchors"),
    laptop_steps=600,
    generated_steps=120,
    laptop_by_size=True,
)
_COLUMNS = ("ap50", "ap50/plane", "ap50/car", "ap50/ship", "ap50/oiltank", "fps")
_TABLE3 = {
    "baseline": (79.87, 85.92, 77.67, 79.86, 80.03, 29.3),
    "ssd": (74.85, 80.20, 71.37, 74.28, 73.55, 23.9),
    "faster_rcnn": (77.30, 81.32, 76.95, 75.54, 75.39, 6.3),
    "rfcn": (79.21, 82.27, 78.97, 78.28, 80.32, 10.5),
    "sk_weighted": (87.33, 88.96, 84.44, 85.86, 87.06, 27.7),
}
_RIVALS = {"ssd": "SSD", "faster_rcnn": "Faster R-CNN", "rfcn": "R-FCN"}


def _four_classes(dataset: Dataset) -> Dataset:
    if dataset.name != "nwpu_vhr10":
        return dataset
    return only_classes(dataset, {"airplane", "vehicle", "ship", "storage-tank"})


def _beats(text: str, other: str) -> Difference:
    gain = round(_TABLE3["sk_weighted"][0] - _TABLE3[other][0], 2)
    return Difference(text, "ap50", "sk_weighted", other, printed=gain)


def _speed(text: str, other: str) -> Ratio:
    ratio = round(_TABLE3["sk_weighted"][-1] / _TABLE3[other][-1], 2)
    return Ratio(text, "fps", "sk_weighted", other, printed=ratio)


SK_YOLOV3 = Table(
    target="sk-yolov3",
    title="SK-YOLOv3: selective kernels and weighted anchors",
    source="SK-YOLOv3",
    # No one else has the paper's set, so no run can be a replication.
    datasets=("a private set", "nwpu_vhr10", "voc"),
    generate=partial(landscape_dataset, ("plane", "car", "ship", "tank")),
    narrow=_four_classes,
    recipe=PRESCRIBED.recipe,
    paper_recipe=PRESCRIBED.paper,
    printed={arm: dict(zip(_COLUMNS, row, strict=True)) for arm, row in _TABLE3.items()},
    claims=(
        _beats("SK with weighted anchors raises AP50", "baseline"),
        Difference("The same, with its means recomputed", "ap50", "sk_weighted", "baseline", 5.71),
        _speed("SK-YOLOv3 is slower than YOLOv3", "baseline"),
        *(_beats(f"SK-YOLOv3 beats {name}", arm) for arm, name in _RIVALS.items()),
        *(_speed(f"SK-YOLOv3 is faster than {name}", arm) for arm, name in _RIVALS.items()),
        # The paper argues these three from its figures 7 to 9.
        Difference("It does better in shadow", "ap50_shadow", "sk_weighted", "baseline"),
        Difference("It does better on small objects", "ap50_small", "sk_weighted", "baseline"),
        Difference("It does better in fog", "ap50_fog", "sk_weighted", "baseline"),
        Score("SK-YOLOv3 reaches its AP50", "ap50", "sk_weighted", printed=87.33),
        Difference("SK alone raises AP50 (ours)", "ap50", "sk", "baseline"),
        Difference("Weighted anchors alone raise AP50 (ours)", "ap50", "weighted", "baseline"),
    ),
    smoke_images=(8, 4),
    tables=("by_class", "quoted_by_class", "costs", "anchors"),
    pictures={"detections": ("baseline", "sk_weighted")},
    figures=("differences", "scores_by_arm", "anchors", "ap_by_size", "weather", "loss_curves"),
)
