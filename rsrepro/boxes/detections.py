"""The one record for a detector's output."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    """Boxes found in one image: corners (N, 4, 2), scores (N,) and class indices (N,)."""

    corners: np.ndarray = field(default_factory=lambda: np.zeros((0, 4, 2)))
    scores: np.ndarray = field(default_factory=lambda: np.zeros(0))
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.corners[rows], self.scores[rows], self.labels[rows])

    def best_first(self) -> Self:
        """Equal scores keep their order."""
        return self[np.argsort(-self.scores, kind="stable")]

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        listed = [cls(), *parts]
        return cls(
            np.concatenate([part.corners for part in listed]),
            np.concatenate([part.scores for part in listed]),
            np.concatenate([part.labels for part in listed]),
        )
