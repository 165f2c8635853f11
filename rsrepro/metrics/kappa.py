"""Cohen's kappa for a detector, from the confusion matrix of its matched boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rsrepro.boxes.detections import Detections
from rsrepro.data.dataset import LabelledImage
from rsrepro.metrics.matching import Difficult, match

MIN_SCORE = 0.3


@dataclass(frozen=True, eq=False)
class Confusion:
    """Boxes matched by place alone, whatever their class. The last class is the background."""

    shape: tuple[int, int, int]  # Images, true classes, found classes.
    objects: tuple[np.ndarray, np.ndarray]  # The image and class of each.
    found: tuple[np.ndarray, np.ndarray, np.ndarray]  # The image, true class and own class.
    scores: np.ndarray

    @classmethod
    def of(
        cls,
        images: Sequence[LabelledImage],
        detections: Sequence[Detections],
        classes: Sequence[str],
        difficult: Difficult,
        iou: float,
    ) -> Self:
        matches = match(
            [replace(image, classes=("",) * len(image.classes)) for image in images],
            [replace(boxes, labels=0 * boxes.labels) for boxes in detections],
            [""],
            difficult,
        )[""]
        found = Detections.join(detections).best_first()
        true_labels = np.concatenate([image.labels(classes) for image in images])
        hits, false_alarms = matches.outcomes(iou)
        truth, counted = np.full(len(found), len(classes)), hits | false_alarms
        objects = matches.nearest[hits]
        truth[hits] = true_labels[objects]
        return cls(
            (len(images), len(classes) + 1, len(classes) + 1),
            (matches.true_image[matches.true_counted], true_labels[matches.true_counted]),
            (matches.image[counted], truth[counted], found.labels[counted]),
            found.scores[counted],
        )

    def matrices(self, min_score: float = MIN_SCORE) -> np.ndarray:
        """(images, true, found) counts. Matching goes best first, so one serves every score."""
        counts = np.zeros(self.shape, dtype=np.int64)
        confident = self.scores >= min_score
        places = tuple(part[confident] for part in self.found)
        np.add.at(counts, places, 1)
        np.add.at(counts, (*self.objects, -1), 1)
        counts[:, :-1, -1] -= counts[:, :-1, :-1].sum(axis=2)  # What is left was missed.
        return counts


def kappa(matrix: np.ndarray) -> np.ndarray:
    """(..., K, K) → (...): agreement beyond chance. NaN where chance alone would agree fully."""
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = matrix / matrix.sum(axis=(-2, -1), keepdims=True)
        chance = (shares.sum(axis=-1) * shares.sum(axis=-2)).sum(axis=-1)
        return (np.einsum("...ii", shares) - chance) / (1 - chance)
