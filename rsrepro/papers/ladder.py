"""Our own table: from VR-CenterNet's baseline to the fast recipe, one change at a time."""

from dataclasses import replace
from itertools import pairwise

from rsrepro.data.dataset import Dataset
from rsrepro.papers import vr_centernet
from rsrepro.papers.claims import Difference
from rsrepro.training.arm import Arm

_RUNGS = {
    "baseline": "",
    "light": "A lighter network",
    "log_code": "The log box code",
    "ellipse": "An elliptical heatmap",
    "spread": "Learning boxes at nine points",
    "pyramid": "A pyramid of mosaics",
    "turned": "Turning crops freely",
    "muon": "Muon",
    "shared": "Sharing weights between turns",
    "imagenet": "Twice the width, from ImageNet",
}
_CHANGES = [
    ("Ws", "ws", "baseline"),
    *((_RUNGS[arm], arm, below) for below, arm in pairwise(_RUNGS)),
]
_MOST_STEPS = {"smoke": 10, "laptop": 1000}


def recipe(scale: str, dataset: Dataset) -> Arm:
    """Table 3's baseline on a short schedule, which is what the fast recipe is for."""
    return vr_centernet.recipe(scale, dataset).shortened(_MOST_STEPS.get(scale))


LADDER = replace(
    vr_centernet.TABLE3,
    target="ladder",
    title="From VR-CenterNet's baseline to the fast recipe",
    recipe=recipe,
    printed={},
    claims=tuple(
        Difference(f"{change} raises {metric.upper()}", metric, arm, below)
        for change, arm, below in _CHANGES
        for metric in ("ap50", "ap75")
    ),
    smoke_images=(24, 4),
    illustrations=(),
    figures=("scores_by_arm", "differences", "ap_by_iou"),
)
