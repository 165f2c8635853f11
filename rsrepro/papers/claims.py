"""The kinds of claim that a table can make. `report/verdicts.py` judges them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from rsrepro.data.dataset import Dataset
from rsrepro.data.readers.layouts import LAYOUTS
from rsrepro.data.tiled_scenes import Tiling
from rsrepro.training.arm import Arm

LOST = math.nan  # A printed figure that is not in our copy of the paper.


@dataclass(frozen=True)
class Difference:
    """`arm` − `other` is the printed value or, where only that is printed, has the sign."""

    text: str
    metric: str
    arm: str
    other: str
    printed: float | None = None
    sign: int = 1


@dataclass(frozen=True)
class Ratio:
    """`arm` / `other` is the printed value."""

    text: str
    metric: str
    arm: str
    other: str
    printed: float


@dataclass(frozen=True)
class Tie:
    """`arm` and `other` differ by no more than `margin`."""

    text: str
    metric: str
    arm: str
    other: str
    margin: float


@dataclass(frozen=True)
class Count:
    """A figure that no seed changes, such as parameters, is the printed one within `margin`.

    It is counted in `unit`s and, with `other`, is what `arm` adds to that arm.
    """

    text: str
    metric: str
    arm: str
    printed: float
    margin: float
    other: str | None = None
    unit: float = 1


@dataclass(frozen=True)
class Score:
    """`arm` reaches the printed score, less `margin`. Only a replication can judge this."""

    text: str
    metric: str
    arm: str
    printed: float
    margin: float = 1.0


Claim = Difference | Ratio | Tie | Count | Score


@dataclass(frozen=True)
class Table:
    """One table of a paper."""

    target: str
    title: str
    source: str
    datasets: tuple[str, ...]  # The paper's own first, then its stand-ins.
    generate: Callable[..., Dataset]  # Takes counts of training and test scenes, with defaults.
    recipe: Callable[[str, Dataset], Arm]  # The baseline at a scale.
    paper_recipe: Callable[[Dataset], Arm]  # The paper's own, to list departures from.
    printed: Mapping[str, Mapping[str, float]]  # By arm, then metric.
    claims: tuple[Claim, ...]
    narrow: Callable[[Dataset], Dataset] = lambda dataset: dataset  # To the classes it needs.
    quoted: tuple[tuple[str, ...], ...] = ()  # A printed table of rows that we do not all train.
    tiling: Tiling | None = None  # For a paper that trains and scores on tiles of its scenes.
    smoke_images: tuple[int, int] = (96, 24)  # For training and for testing.
    tables: tuple[str, ...] = ()  # Functions in report/, beyond those of every report.
    # Methods of Experiment that draw on test images, and their arms. With none, the first two.
    pictures: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: {"detections": ()})
    illustrations: tuple[str, ...] = ()  # Functions of report/illustrations.py.
    figures: tuple[str, ...] = (  # Functions in report/.
        "differences",
        "precision_recall",
        "ap_by_iou",
        "ap_by_aspect",
        "loss_curves",
    )

    @property
    def layouts(self) -> list[str]:
        """Those of its data sets that a user can get and we can read."""
        return [name for name in self.datasets if name in LAYOUTS]
