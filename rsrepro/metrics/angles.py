"""How far detections' angles are from their objects'. All angles are in degrees."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from rsrepro.boxes.corners import to_rectangles
from rsrepro.metrics.matching import Matches

_FOUND_IOU = 0.05  # A box across its object must still count, or the worst errors would drop out.
_LEAST_ASPECT = 1.5  # A squarer box hardly has a long side.
BIN = 10


@dataclass(frozen=True)
class AngleErrors:
    """For each found object: its image, its true angle, and the error of its best-scoring box."""

    image: np.ndarray
    true: np.ndarray
    error: np.ndarray

    @classmethod
    def of(cls, classes: Iterable[Matches]) -> Self:
        parts = []
        for matches in classes:
            hits, _ = matches.outcomes(_FOUND_IOU)
            found = to_rectangles(matches.corners[hits])
            objects = matches.nearest[hits]
            true = to_rectangles(matches.true_corners[objects])
            long = true[:, 2] >= _LEAST_ASPECT * true[:, 3]
            angles, apart = np.degrees([true[long, 4], (found - true)[long, 4]])
            parts.append((matches.image[hits][long], angles, np.abs((apart + 90) % 180 - 90)))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def by_angle(self) -> np.ndarray:
        """The mean error in each `BIN` degrees of true angle, or NaN where there is no object."""
        edges = np.arange(0, 181, BIN)
        totals, counts = (np.histogram(self.true, edges, weights=w)[0] for w in (self.error, None))
        return totals / np.where(counts, counts, np.nan)

    def near_horizontal(self, weights: np.ndarray) -> np.ndarray:
        """(R, images) weights → (R,): the mean error within `BIN` degrees of 0 and 180."""
        near = np.minimum(self.true, 180 - self.true) < BIN
        counts = weights[:, self.image[near]]
        return counts @ self.error[near] / np.where(counts.any(axis=1), counts.sum(axis=1), np.nan)
