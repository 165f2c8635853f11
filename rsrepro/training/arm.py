"""An arm of an experiment: all that decides a run's result, but for its data and seed."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

from rsrepro.data.views import Views
from rsrepro.errors import InputError
from rsrepro.metrics.matching import Difficult
from rsrepro.models.detector import DetectorConfig

Measure = Literal[
    "costs",
    "full_size",
    "activations",
    "kappa",
    "sizes",
    "weather",
    "ease",
    "anchors",
    "coco",
    "scenes",
    "objects",
    "losses",
    "angles",
    "enclosing",
    "subsets",
]


@dataclass(frozen=True)
class Schedule:
    """A learning rate that rises linearly and then falls along a cosine.

    With `seconds`, the clock drives the cosine wherever it is ahead of the steps. Such a run ends
    on time with its rate at zero, but no other run repeats it exactly.
    """

    steps: int
    batch: int
    learning_rate: float
    weight_decay: float
    warmup_steps: int = 0
    optimiser: Literal["adamw", "muon"] = "adamw"
    seconds: float | None = None

    def __post_init__(self) -> None:
        if min(self.steps, self.batch) < 1 or self.learning_rate <= 0:
            raise InputError(f"steps, batch and learning_rate must be above zero in {self}.")
        if self.optimiser not in ("adamw", "muon"):
            raise InputError(f'optimiser is {self.optimiser!r}. Give "adamw" or "muon".')

    def position(self, step: int, seconds: float) -> float:
        """From 0 to `steps`: how far a run has come after so many steps and seconds."""
        return min(max(step, self.steps * seconds / (self.seconds or math.inf)), self.steps)

    def rate(self, step: int, seconds: float = 0) -> float:
        warmup = min((step + 1) / (self.warmup_steps + 1), 1)
        cosine = math.cos(math.pi * self.position(step, seconds) / self.steps)
        return self.learning_rate * warmup * (1 + cosine) / 2


@dataclass(frozen=True)
class Testing:
    """From a network's output to a score."""

    min_score: float = 0.02
    nms_iou: float = 0.2
    difficult: Difficult = "ignore"
    measures: tuple[Measure, ...] = ()  # What else to record. See `measures/`.
    most_boxes: int | None = None  # For an image. Only a paper that has such a cap sets one.

    def __post_init__(self) -> None:
        if not set(self.measures) <= set(known := get_args(Measure)):
            raise InputError(f"measures is {self.measures!r}. Give a tuple of some of {known}.")


@dataclass(frozen=True)
class Arm:
    name: str
    detector: DetectorConfig
    views: Views
    schedule: Schedule
    pretrained: bool = False
    testing: Testing = Testing()

    def __post_init__(self) -> None:
        # The name goes into file names, on systems that ignore letter case, and into ARMS="…".
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", self.name):
            raise InputError(f"Name the arm {self.name!r} with a-z, 0-9, '-' and '_' only.")
        if self.pretrained and not self.detector.imagenet_weights:
            raise InputError(f"{self.name}: its backbone has no ImageNet weights. Give no WEIGHTS.")
        self.detector.check_input(self.views.input_side, self.schedule.batch)

    def with_detector(self, name: str, **changes: Any) -> Self:
        """Another arm, which differs only in these settings of its detector."""
        detector: Any = self.detector
        return replace(self, name=name, detector=replace(detector, **changes))

    def with_backbone(self, name: str, **changes: Any) -> Self:
        """Another arm, which differs only in these settings of its detector's backbone."""
        detector: Any = self.detector
        return self.with_detector(name, backbone=replace(detector.backbone, **changes))

    def with_schedule(self, **changes: Any) -> Self:
        return replace(self, schedule=replace(self.schedule, **changes))

    def with_testing(self, **changes: Any) -> Self:
        return replace(self, testing=replace(self.testing, **changes))

    def shortened(self, most_steps: int | None) -> Self:
        """With at most so many steps, and the same share of them to warm up."""
        steps = min(self.schedule.steps, most_steps or self.schedule.steps)
        warmup = self.schedule.warmup_steps * steps // self.schedule.steps
        return self.with_schedule(steps=steps, warmup_steps=warmup)

    @property
    def pixels_a_step(self) -> int:
        return self.schedule.batch * self.views.input_side**2
