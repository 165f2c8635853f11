"""An arm of an experiment: all that decides a run's result, but for its data and seed."""

import math
import re
from dataclasses import dataclass

from rsrepro.data.views import Views
from rsrepro.errors import InputError
from rsrepro.metrics.matching import Difficult
from rsrepro.models.detector import DetectorConfig


@dataclass(frozen=True)
class Schedule:
    """AdamW, with a learning rate that rises linearly and then falls along a cosine."""

    steps: int
    batch: int
    learning_rate: float
    weight_decay: float
    warmup_steps: int = 0

    def __post_init__(self) -> None:
        if min(self.steps, self.batch) < 1 or self.learning_rate <= 0:
            raise InputError(f"steps, batch and learning_rate must be above zero in {self}.")

    def rate(self, step: int) -> float:
        warmup = min((step + 1) / (self.warmup_steps + 1), 1)
        return self.learning_rate * warmup * (1 + math.cos(math.pi * step / self.steps)) / 2


@dataclass(frozen=True)
class Testing:
    """From a network's output to a score. Nothing caps the number of boxes."""

    min_score: float = 0.02
    nms_iou: float = 0.2
    difficult: Difficult = "ignore"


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
        self.detector.check_input(self.views.size, self.schedule.batch)
