"""Telling whether two images show one place, however it was turned, moved or scaled."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import cv2
import numpy as np

from rsrepro.data.dataset import LabelledImage
from rsrepro.errors import OutOfTimeError

_SIDE = 640
_HASHING: dict[str, Any] = {
    "algorithm": 6,
    "table_number": 8,
    "key_size": 20,
    "multi_probe_level": 1,
}
_NEAR_BITS = 50  # Of ORB's 256.
_CANDIDATES = 3
_LEAST_INLIERS = 8
_LEAST_OVERLAP = 0.1  # Of an image.
_LEAST_AGREEMENT = 0.3


class _Marks(NamedTuple):
    grey: np.ndarray
    points: np.ndarray
    descriptors: np.ndarray


def repeats(
    images: Sequence[LabelledImage], others: Sequence[LabelledImage], deadline: float = math.inf
) -> list[bool]:
    """For each of `images`, whether it overlaps one of `others`.

    Raises OutOfTimeError if it goes on past `deadline`, a `time.time()`.
    """

    def marks_of(image: LabelledImage) -> _Marks | None:
        if time.time() > deadline:
            raise OutOfTimeError
        return _marks(image)

    with ThreadPoolExecutor(cv2.getNumThreads()) as pool:
        known = [marks for marks in pool.map(marks_of, others) if marks]
        if not known:
            return [False] * len(images)
        cv2.setRNGSeed(0)
        index = cv2.FlannBasedMatcher(_HASHING)
        index.add([marks.descriptors for marks in known])
        index.train()

        def is_repeat(image: LabelledImage) -> bool:
            if not (marks := marks_of(image)):
                return False
            # A logo's corners stay where they are, and would outvote those of a place that moved.
            votes: dict[bool, Counter[int]] = {True: Counter(), False: Counter()}
            for one in index.match(marks.descriptors):
                moved = _moved(marks.points[one.queryIdx], known[one.imgIdx].points[one.trainIdx])
                votes[bool(moved)][one.imgIdx] += one.distance <= _NEAR_BITS
            return any(
                _overlap(marks, known[other], moved)
                for moved, counts in votes.items()
                for other, _ in counts.most_common(_CANDIDATES)
            )

        return list(pool.map(is_repeat, images))


def _marks(image: LabelledImage) -> _Marks | None:
    """ORB's corners (Rublee et al., 2011), or None for an image with too few."""
    grey = cv2.cvtColor(image.pixels(), cv2.COLOR_RGB2GRAY)
    if min(grey.shape) * (zoom := min(_SIDE / max(grey.shape), 1)) < 64:  # ORB's border.
        return None
    grey = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    points, descriptors = cv2.ORB.create(1000).detectAndCompute(grey, None)
    if len(points) < _LEAST_INLIERS:
        return None
    return _Marks(grey, np.array([point.pt for point in points]), descriptors)


def _moved(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second).max(axis=-1) > 3


def _overlap(first: _Marks, second: _Marks, moved: bool) -> bool:
    """Corners propose a fit, and the pixels judge it: a logo or like planes match corners too."""
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING, True).match(first.descriptors, second.descriptors)
    own = first.points[[pair.queryIdx for pair in pairs]]
    other = second.points[[pair.trainIdx for pair in pairs]]
    if (kept := _moved(own, other) == moved).sum() < _LEAST_INLIERS:
        return False
    fit, inliers = cv2.estimateAffinePartial2D(own[kept], other[kept])
    if fit is None or inliers.sum() < _LEAST_INLIERS:
        return False
    frame = second.grey.shape[::-1]
    laid_over = cv2.warpAffine(first.grey, fit, frame, borderMode=cv2.BORDER_REPLICATE)
    shared = cv2.warpAffine(np.ones_like(first.grey), fit, frame) > 0
    if shared.mean() < _LEAST_OVERLAP:
        return False
    # Signs, so that every pixel counts alike and a few bright ones cannot carry it.
    agreement = _detail_signs(laid_over) * _detail_signs(second.grey)
    return bool(agreement[shared].mean() > _LEAST_AGREEMENT)


def _detail_signs(grey: np.ndarray) -> np.ndarray:
    fine, coarse = (cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma) for sigma in (2, 6))
    return np.sign(fine - coarse)
