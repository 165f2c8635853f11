"""COCO's twelve figures, from pycocotools. All values are percentages."""

import io
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from rsrepro.boxes.detections import Detections
from rsrepro.data.coco import coco_set
from rsrepro.data.dataset import LabelledImage

FIGURES = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
)


class CocoScores:
    """Of the horizontal boxes around objects and detections. Difficult objects count."""

    def __init__(
        self, images: Sequence[LabelledImage], found: Sequence[Detections], classes: Sequence[str]
    ) -> None:
        detected = coco_set(images, classes, [(one.corners, one.labels) for one in found])
        scores = Detections.join(found).scores.tolist()
        for annotation, score in zip(detected["annotations"], scores, strict=True):
            annotation["score"] = score
        with redirect_stdout(io.StringIO()):
            self._run = COCOeval(_indexed(coco_set(images, classes)), _indexed(detected), "bbox")
            self._run.evaluate()
            self._run.accumulate()
            self._run.summarize()

    def figures(self) -> dict[str, float]:
        """Without those for a size of which there is no object."""
        named = zip(FIGURES, self._run.stats.tolist(), strict=True)
        return {name: 100 * value for name, value in named if value >= 0}

    def small_recall(self, weights: np.ndarray) -> np.ndarray:
        """(R, images) weights → (R,): "ar_small" with each image counted so often."""
        params = self._run.params
        small = params.areaRng[params.areaRngLbl.index("small")]
        recalled, objects = np.zeros((2, len(params.imgIds), len(params.catIds)))
        for one in self._run.evalImgs:
            if one and one["aRng"] == small:
                place, counted = (one["image_id"] - 1, one["category_id"] - 1), one["gtIgnore"] == 0
                recalled[place] = (one["gtMatches"][:, counted] > 0).mean(axis=0).sum()
                objects[place] = counted.sum()
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # No object: NaN.
            return 100 * np.nanmean((weights @ recalled) / (weights @ objects), axis=1)


def _indexed(content: dict[str, Any]) -> COCO:
    coco = COCO()
    coco.dataset = content
    coco.createIndex()
    return coco
