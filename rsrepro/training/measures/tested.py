"""What every measure is given."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rsrepro.boxes.detections import Detections
from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.metrics.matching import Matches, match
from rsrepro.metrics.scores import rounded, scene_weights
from rsrepro.training.batches import Batches
from rsrepro.training.predict import Predictor
from rsrepro.training.record import Record


@dataclass(frozen=True)
class Tested:
    """A trained run, and what it `found` in the test images. Each measure adds to `record`."""

    record: Record
    dataset: Dataset
    batches: Batches
    predictor: Predictor
    found: list[Detections]

    @property
    def images(self) -> list[LabelledImage]:
        return self.dataset.split("test")

    @cached_property
    def weights(self) -> np.ndarray:
        """How often each image counts: first once, and then as in each resample."""
        return np.vstack([np.ones(len(self.images)), scene_weights(self.images)])

    def matches(self, found: Iterable[Detections]) -> list[Matches]:
        difficult = self.predictor.testing.difficult
        return list(match(self.images, list(found), self.dataset.classes, difficult).values())

    def keep(self, name: str, by_weights: np.ndarray) -> None:
        score, *resampled = rounded(by_weights, 4)
        if score is not None:
            self.record.scores[name], self.record.resamples[name] = score, resampled
