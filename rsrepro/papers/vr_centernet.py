"""VR-CenterNet: "Improved remote sensing rotated object detection based on CenterNet".

notebooks/errata.ipynb gives our reading wherever the paper is silent or in error.
"""

from dataclasses import replace

import numpy as np

from rsrepro.data.dataset import Dataset
from rsrepro.data.generated.harbour import harbour_dataset
from rsrepro.data.views import Views
from rsrepro.models.backbones.dla import DLAs
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.vector import VectorCode
from rsrepro.papers.claims import Difference, Score, Table
from rsrepro.training.arm import Arm, Schedule

# Section 3.2.
PAPER = Arm(
    name="baseline",
    detector=CenterNet(VectorCode()),
    views=Views(size=640),
    schedule=Schedule(steps=40_000, batch=32, learning_rate=1e-3, weight_decay=1e-4),
    pretrained=True,
)

# Chosen for the baseline on a validation part of SSDD. `recipe` sets the zoom.
LAPTOP = replace(
    PAPER,
    detector=CenterNet(VectorCode(), head_width=64),
    views=Views(
        size=64, rescale=(0.85, 1.18), near_objects=0.65, near_clutter=0.3, colour_jitter=0.1
    ),
    schedule=Schedule(
        steps=4000, batch=16, learning_rate=4e-3, weight_decay=0.05, warmup_steps=200
    ),
    pretrained=False,
)

NARROW = CenterNet(VectorCode(), DLAs(width=4), head_width=32)
# Table 3's notebook checks that its baseline finds something, and has seconds to do so.
SMOKE = replace(
    LAPTOP,
    detector=NARROW,
    views=replace(LAPTOP.views, size=48, near_objects=1.0, near_clutter=0.0),
    schedule=Schedule(150, 12, 1.6e-2, 0.05, warmup_steps=20, optimiser="muon"),
)

_SCALES = {"paper": PAPER, "laptop": LAPTOP, "smoke": SMOKE}
_GENERATED_STEPS = 400


def recipe(scale: str, dataset: Dataset) -> Arm:
    """The baseline at a scale."""
    arm = _SCALES[scale].shortened(_GENERATED_STEPS if dataset.generated else None)
    if scale == "paper":
        return arm
    # Shrink the images until nineteen objects in twenty are no longer than a crop.
    long_object = np.quantile(dataset.rectangles("train")[:, 2], 0.95)
    zoom = float(f"{min(arm.views.size / long_object, 1):.2g}")
    return replace(arm, views=replace(arm.views, zoom=zoom))


TABLE3 = Table(
    target="table3",
    title="VR-CenterNet, Table 3: weighting slender objects",
    source="Improved remote sensing rotated object detection based on CenterNet",
    datasets=("hrsc2016", "ssdd"),
    generate=harbour_dataset,
    recipe=recipe,
    paper_recipe=lambda _: PAPER,
    printed={"baseline": {"ap50": 82.39, "ap75": 35.34}, "ws": {"ap50": 84.86, "ap75": 45.12}},
    claims=(
        Difference("Ws raises AP50", "ap50", "ws", "baseline", printed=2.47),
        Difference("Ws raises AP75", "ap75", "ws", "baseline", printed=9.78),
        # The paper credits the gain to favouring slender objects, which implies these two.
        Difference("Ws beats a constant weight on AP50 (implied)", "ap50", "ws", "constant"),
        Difference("Ws beats a constant weight on AP75 (implied)", "ap75", "ws", "constant"),
        Score("The baseline reaches its AP50", "ap50", "baseline", printed=82.39),
        Score("The baseline reaches its AP75", "ap75", "baseline", printed=35.34),
        Score("With Ws it reaches its AP50", "ap50", "ws", printed=84.86),
        Score("With Ws it reaches its AP75", "ap75", "ws", printed=45.12),
    ),
    illustrations=("vector_code", "cost_of_errors"),
)
