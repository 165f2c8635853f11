"""Greedy non-maximum suppression by polygon IoU."""

import numpy as np
import shapely

from rsrepro.boxes.detections import Detections
from rsrepro.boxes.iou import envelopes, group_spacing, paired_iou

_BLOCK = 256


def nms(found: Detections, iou: float, most: int | None = None) -> Detections:
    """Drop each box that overlaps a better, kept box of its class by more than `iou`.

    The result is sorted by score. Boxes are settled in blocks, best first, and only kept boxes
    look for neighbours outside their block, so a pile of boxes does not cost its square.
    With `most`, it stops once it has kept so many.
    """
    found = found.best_first()
    outlines = envelopes(found.corners, found.labels, group_spacing(found.corners))
    tree = shapely.STRtree(outlines)
    alive = np.ones(len(found), dtype=bool)

    def clashes(better: np.ndarray, worse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pending = (better < worse) & alive[worse]
        better, worse = better[pending], worse[pending]
        close = paired_iou(found.corners[better], found.corners[worse]) > iou
        return better[close], worse[close]

    for start in range(0, len(found), _BLOCK):
        block = start + np.flatnonzero(alive[start : start + _BLOCK])
        # Pairs come sorted by their first box, so each box is settled before it suppresses.
        pairs = block[shapely.STRtree(outlines[block]).query(outlines[block])]
        for better, worse in zip(*clashes(*pairs), strict=True):
            if alive[better]:
                alive[worse] = False
        is_full = most is not None and alive[: start + _BLOCK].sum() >= most
        if is_full or start + _BLOCK >= len(found):
            break
        kept = block[alive[block]]
        sources, neighbours = tree.query(outlines[kept])
        alive[clashes(kept[sources], neighbours)[1]] = False
    return found[alive][:most]
