"""Generated scenes with horizontal labels: the classes of NWPU VHR-10 and of RSOD."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rsrepro.boxes.corners import bounds, from_bounds
from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.generated import generated_dataset
from rsrepro.data.generated.airport import Airport, anywhere
from rsrepro.data.generated.painting import BOX, fill, mirrored, paint, placed

_TURN = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_DISC = np.column_stack([np.cos(_TURN), np.sin(_TURN)])
_TRACK = np.column_stack([(_DISC[:, 0] + np.sign(_DISC[:, 0])) / 2, _DISC[:, 1]])
_HULL = mirrored([[-1, 0.8], [0.5, 1], [1, 0]])
_ROADS = [BOX * [1, 0.14], BOX * [0.14, 1]]
# The range of lengths in pixels, the width as a share of the length, and the most in a scene.
_SHAPES = {
    "plane": (35, 100, 0.95, 8),
    "car": (30, 50, 0.45, 12),
    "ship": (45, 110, 0.25, 7),
    "tank": (25, 70, 1.0, 10),
    "overpass": (110, 200, 1.0, 2),
    "playground": (110, 220, 0.55, 2),
    "shed": (30, 120, 0.5, 6),
}


def landscape_dataset(kinds: Sequence[str], train: int = 160, test: int = 20) -> Dataset:
    """Each scene shows one of `kinds`, in turn, among sheds."""

    def scene(seed: tuple[int, int], name: str) -> LabelledImage:
        rng, plan = np.random.default_rng(seed), Landscape(seed, np.zeros((0, 5)), [])
        for kind in (kinds[seed[1] % len(kinds)], "shed"):
            shortest, longest, breadth, most = _SHAPES[kind]
            wanted = len(plan.kinds) + rng.integers(most // 2, most + 1)
            for length in np.exp(rng.uniform(np.log(shortest), np.log(longest), 10 * most)):
                if len(plan.kinds) < wanted:
                    plan.add(kind, anywhere(length, length * breadth, rng))
        return plan.labelled(name)

    return generated_dataset(scene, train, test)


class Landscape(Airport):
    outlines = Airport.outlines | {
        "ship": [_HULL],
        "tank": [_DISC],
        "overpass": _ROADS,
        "playground": [_TRACK],
    }

    def labelled(self, name: str) -> LabelledImage:
        """Each box encloses what is drawn, and not the turned box that it is drawn in."""
        kept = zip(self.boxes, self.kinds, strict=True)
        points = [placed(box, np.vstack(self.outlines[k])) for box, k in kept if k != "shed"]
        edges = np.array([bounds(outline[None])[0] for outline in points]).reshape(-1, 4)
        return replace(super().labelled(name), corners=from_bounds(edges))

    def adorn(
        self,
        pixels: np.ndarray,
        box: np.ndarray,
        kind: str,
        body: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        super().adorn(pixels, box, kind, body, rng)
        if kind == "ship":
            fill(pixels, box, BOX * [0.15, 0.6] - [0.6, 0], paint(rng, 200, 245))
        elif kind == "tank":
            fill(pixels, box, _DISC * 0.8, body * rng.uniform(0.6, 0.85))
        elif kind == "playground":
            fill(pixels, box, _TRACK * [0.85, 0.72], paint(rng, 60, 110) * [0.6, 1.3, 0.6])
        elif kind == "overpass":
            for corner in BOX * 0.42:  # The loops of a cloverleaf.
                fill(pixels, box, _DISC * 0.3 + corner, body)
                fill(pixels, box, _DISC * 0.2 + corner, paint(rng, 60, 110))
