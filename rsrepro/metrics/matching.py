"""The one matcher behind every AP: Pascal VOC's rule, by polygon IoU, as DOTA's devkit has it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import shapely

from rsrepro.boxes.detections import Detections
from rsrepro.boxes.iou import envelopes, group_spacing, paired_iou
from rsrepro.data.dataset import LabelledImage
from rsrepro.errors import InputError

Difficult = Literal["ignore", "count"]


@dataclass(frozen=True, eq=False)
class Matches:
    """One class: its D detections, best score first, and its T true objects."""

    corners: np.ndarray  # (D, 4, 2)
    image: np.ndarray  # (D,)
    nearest: np.ndarray  # (D,) the true object of highest IoU, where `iou` is above 0
    iou: np.ndarray  # (D,)
    counted: np.ndarray  # (D,) whether it is a false alarm when it matches nothing
    true_corners: np.ndarray  # (T, 4, 2)
    true_image: np.ndarray  # (T,)
    true_counted: np.ndarray  # (T,) False for objects that are neither hits nor misses

    def outcomes(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """(D,), (D,): hits and false alarms. A detection of an ignored object is neither.

        A match needs an IoU strictly above the threshold, and each object is hit only once.
        """
        matched = np.flatnonzero(self.iou > threshold)
        false_alarms = self.counted.copy()
        false_alarms[matched] = False
        objects = self.nearest[matched]
        is_counted = self.true_counted[objects]
        matched = matched[is_counted]
        hits = np.zeros_like(false_alarms)
        hits[matched[np.unique(self.nearest[matched], return_index=True)[1]]] = True
        false_alarms[matched] = ~hits[matched]
        return hits, false_alarms

    def within(self, detections: np.ndarray, objects: np.ndarray) -> Self:
        """Ignore the objects, and the unmatched detections, outside two masks."""
        return replace(
            self, counted=self.counted & detections, true_counted=self.true_counted & objects
        )


def match(
    images: Sequence[LabelledImage],
    detections: Sequence[Detections],
    classes: Sequence[str],
    difficult: Difficult,
) -> dict[str, Matches]:
    """Match each image's detections, whose labels index `classes`, with its objects.

    A class with no counted objects has no AP, so it is left out of the result.
    """
    found = Detections.join(detections)
    found_image = np.repeat(np.arange(len(images)), [len(part) for part in detections])
    true_corners = np.concatenate([image.corners for image in images])
    true_image = np.repeat(np.arange(len(images)), [len(image.classes) for image in images])
    true_labels = np.concatenate([image.labels(classes) for image in images])
    true_counted = ~np.concatenate([image.difficult for image in images]) | (difficult == "count")
    if not true_counted.any():
        raise InputError("The labels hold no objects to score. Check the label files and split.")

    matches = {}
    for label in np.unique(true_labels[true_counted]):
        rows, true_rows = np.flatnonzero(found.labels == label), true_labels == label
        rows = rows[np.argsort(-found.scores[rows], kind="stable")]
        boxes = found.corners[rows], found_image[rows]
        objects = true_corners[true_rows], true_image[true_rows]
        counted = np.ones(len(rows), dtype=bool)
        matches[classes[label]] = Matches(
            *boxes, *_nearest(*boxes, *objects), counted, *objects, true_counted[true_rows]
        )
    return matches


def _nearest(
    corners: np.ndarray, image: np.ndarray, true_corners: np.ndarray, true_image: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    spacing = group_spacing(corners, true_corners)
    tree = shapely.STRtree(envelopes(true_corners, true_image, spacing))
    rows, objects = tree.query(envelopes(corners, image, spacing))
    overlaps = paired_iou(corners[rows], true_corners[objects])
    iou = np.zeros(len(corners))
    np.maximum.at(iou, rows, overlaps)
    best = overlaps == iou[rows]
    nearest = np.full(len(corners), len(true_corners))
    np.minimum.at(nearest, rows[best], objects[best])  # Of equals, the first in the label file.
    return nearest, iou
