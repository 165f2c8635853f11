"""Average precision of both kinds, on the test images or on resamples of them."""

from dataclasses import dataclass

import numpy as np

from rsrepro.metrics.matching import Matches

# Not k / 10: published figures come from these floats, three of which are a hair too large.
_VOC07_RECALLS = np.arange(11) * 0.1


@dataclass(frozen=True, eq=False)
class Curve:
    """Recall and interpolated precision after each hit, (R, hits), for R weightings of the images.

    APs are (R,) fractions, and NaN for a weighting that leaves the class with no objects.
    """

    recall: np.ndarray
    precision: np.ndarray
    has_objects: np.ndarray

    def precision_at(self, recalls: np.ndarray) -> np.ndarray:
        """(R, len(recalls)): the best precision at each recall or beyond it."""
        rows = zip(self.recall, np.pad(self.precision, ((0, 0), (0, 1))), strict=True)
        values = [precision[np.searchsorted(recall, recalls)] for recall, precision in rows]
        return np.where(self.has_objects[:, None], values, np.nan)

    def voc07(self) -> np.ndarray:
        """The mean of the precisions at eleven recalls."""
        return self.precision_at(_VOC07_RECALLS).mean(axis=1)

    def all_point(self) -> np.ndarray:
        """The area under the curve."""
        area = (np.diff(self.recall, axis=1, prepend=0) * self.precision).sum(axis=1)
        return np.where(self.has_objects, area, np.nan)


def curve(matches: Matches, threshold: float, weights: np.ndarray | None = None) -> Curve:
    """`weights` (R, images) says how often each image counts. By default each counts once."""

    def weight(image: np.ndarray) -> np.ndarray:
        return np.ones((1, len(image))) if weights is None else weights[:, image]

    hits, false_alarms = matches.outcomes(threshold)
    objects = weight(matches.true_image[matches.true_counted]).sum(axis=1, keepdims=True)
    found = weight(matches.image[hits]).cumsum(axis=1)
    claimed = (weight(matches.image) * (hits | false_alarms)).cumsum(axis=1)[:, hits]
    precision = found / np.maximum(claimed, 1)
    interpolated = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    return Curve(found / np.maximum(objects, 1), interpolated, objects[:, 0] > 0)
