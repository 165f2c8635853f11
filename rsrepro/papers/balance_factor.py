"""YOLOv3 with an easy/hard balance factor (Huang, Yang, Wang, Li, Zhao, Ma and Wan)."""

from functools import partial

from rsrepro.data.generated.landscape import landscape_dataset
from rsrepro.papers.claims import Difference, Score, Table
from rsrepro.papers.yolov3 import Prescription

PRESCRIBED = Prescription(
    anchors=12, epochs=120, warmup_epochs=0, batch=6, measures=("kappa", "ease")
)

BALANCE_FACTOR = Table(
    target="balance-factor",
    title="YOLOv3 with a balance factor for easy and hard samples",
    source="YOLOv3 with an easy/hard balance factor",
    datasets=("rsod", "voc"),
    generate=partial(landscape_dataset, ("plane", "tank", "overpass", "playground")),
    recipe=PRESCRIBED.recipe,
    paper_recipe=PRESCRIBED.paper,
    printed={
        "baseline": {"ap50": 69.12, "kappa50": 0.50},
        "factor": {"ap50": 75.53, "kappa50": 0.57},
    },
    claims=(
        Difference("The factor raises AP50", "ap50", "factor", "baseline", printed=6.41),
        Difference("It raises AP75", "ap75", "factor", "baseline", printed=14.07),
        Difference("It raises kappa at IoU 0.5", "kappa50", "factor", "baseline", printed=0.07),
        Difference("It raises kappa at IoU 0.75", "kappa75", "factor", "baseline", printed=0.12),
        Difference("It raises aircraft's AP50", "ap50/aircraft", "factor", "baseline", 8.19),
        Difference("It raises overpasses' AP50", "ap50/overpass", "factor", "baseline", 15.12),
        # The paper credits the gain to favouring hard samples, which implies these two.
        Difference("It beats scaled BCE on AP50 (implied)", "ap50", "factor", "scaled"),
        Difference("It beats scaled BCE on AP75 (implied)", "ap75", "factor", "scaled"),
        Difference("Scaling alone raises AP75 (ours)", "ap75", "scaled", "baseline"),
        Score("The baseline reaches its AP50", "ap50", "baseline", printed=69.12),
        Score("With the factor it reaches its AP50", "ap50", "factor", printed=75.53),
    ),
    smoke_images=(8, 4),
    tables=("by_class", "ap75_by_class", "kappas"),
    illustrations=("balance_factor",),
    figures=("differences", "kappa_by_score", "confusion", "ease", "ap_by_iou", "loss_curves"),
)
