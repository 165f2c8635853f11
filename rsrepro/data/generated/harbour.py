"""Generated harbour scenes.

Ships follow HRSC2016's training labels: about three to an image of some 1100 × 800 px, with a
median length of 334 px and a median aspect of 6.2. They moor side by side along quays and piers
or sail with wakes, among sheds and pontoons of the same sizes, some as pale as the ships.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from rsrepro.boxes.corners import to_corners
from rsrepro.boxes.iou import paired_iou
from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.generated import generated_dataset
from rsrepro.data.generated.painting import BOX, axes, fill, ground, mirrored, paint, weathered

_QUANTILES = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)
_LENGTHS = (60, 102, 253, 334, 421, 628, 780)
_ASPECTS = (2.3, 3.4, 4.8, 6.2, 7.3, 9.0, 10.5)
_HULL = mirrored([[-1, 0.7], [-0.7, 1], [0.35, 1], [0.75, 0.6], [1, 0]])
_WAKE = np.array([[0.8, 0], [-3, 2.5], [-1.2, 0], [-3, -2.5]])


def harbour_dataset(train: int = 300, test: int = 100) -> Dataset:
    return generated_dataset(lambda seed, name: Harbour.plan(seed).labelled(name), train, test)


@dataclass
class Harbour:
    """A scene's plan. Every part is a rectangle: cx, cy, length, width, angle."""

    seed: tuple[int, int]
    extent: np.ndarray
    land: np.ndarray
    piers: list[np.ndarray] = field(default_factory=list)
    decoys: list[np.ndarray] = field(default_factory=list)
    moored: list[np.ndarray] = field(default_factory=list)
    sailing: list[np.ndarray] = field(default_factory=list)

    @classmethod
    def plan(cls, seed: tuple[int, int]) -> Self:
        rng = np.random.default_rng(seed)
        extent = rng.integers([1000, 700], [1250, 880])
        shore = rng.uniform(0, 2 * np.pi)
        along, seaward = axes(shore)
        quay = extent / 2 - seaward * rng.uniform(150, 380)
        scene = cls(seed, extent, np.array([*(quay - seaward * 1000), 4000, 2000, shore]))
        for place in rng.choice([-400, -130, 130, 400], rng.integers(0, 3), replace=False):
            length = rng.uniform(350, 750)
            centre = quay + along * place + seaward * length / 2
            scene.piers.append(np.array([*centre, length, rng.uniform(25, 60), shore + np.pi / 2]))
        for _ in range(rng.integers(3, 9)):  # Sheds.
            centre = quay + along * rng.uniform(-600, 600) - seaward * rng.uniform(70, 330)
            scene.decoys.append(np.array([*centre, *_ship_sides(rng), shore]))

        berths = [*scene.piers, np.array([*quay, 900, 0, shore])]
        ships = min(rng.geometric(0.4), 12)
        sides, placed = _ship_sides(rng), 0
        for attempt in range(1, 300):
            if rng.random() < 0.2:
                scene._add(scene.sailing, scene._afloat(sides, rng))
            else:
                scene._moor(berths[rng.integers(len(berths))], sides, rng)
            # Long ships are harder to place. A new size at each attempt would favour short ones.
            if len(scene.moored + scene.sailing) > placed or attempt % 50 == 0:
                sides, placed = _ship_sides(rng), len(scene.moored + scene.sailing)
            if placed >= ships:
                break
        for _ in range(2):  # Pontoons.
            scene._add(scene.decoys, scene._afloat(_ship_sides(rng), rng))
        return scene

    def _afloat(self, sides: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.array([*rng.uniform(0, self.extent), *sides, rng.uniform(0, 2 * np.pi)])

    def _moor(self, berth: np.ndarray, sides: np.ndarray, rng: np.random.Generator) -> None:
        """Up to three ships of a kind, side by side."""
        along, across = axes(berth[4])
        side = rng.choice([-1, 1])
        distance, place = berth[3] / 2, rng.uniform(-0.3, 0.3) * berth[2]
        for _ in range(rng.integers(1, 4)):
            length, width = sides * rng.uniform(0.92, 1.08)
            distance += width / 2 + rng.uniform(3, 8)
            centre = berth[:2] + along * (place + rng.normal(0, 12)) + across * side * distance
            heading = berth[4] + np.pi * rng.integers(2) + rng.normal(0, 0.006)
            if not self._add(self.moored, np.array([*centre, length, width, heading])):
                return
            distance += width / 2

    def _add(self, group: list[np.ndarray], rectangle: np.ndarray) -> bool:
        """Add it if it lies in the frame and touches nothing."""
        taken = to_corners(
            np.array([self.land, *self.piers, *self.decoys, *self.moored, *self.sailing])
        )
        corners = to_corners(rectangle[None])
        framed = ((corners >= 0) & (corners <= self.extent)).all()
        if not framed or paired_iou(np.broadcast_to(corners, taken.shape), taken).max() > 1e-9:
            return False
        group.append(rectangle)
        return True

    def labelled(self, name: str) -> LabelledImage:
        corners = to_corners(np.reshape(self.moored + self.sailing, (-1, 5)))
        count = len(corners)
        return LabelledImage(name, corners, ("ship",) * count, np.zeros(count, bool), self.draw)

    def draw(self) -> np.ndarray:
        rng = np.random.default_rng([*self.seed, 1])
        water, concrete = rng.uniform([15, 40, 50], [50, 80, 100]), paint(rng, 80, 135)
        pixels = ground(self.extent, water)
        for ship in self.sailing:
            fill(pixels, ship, _WAKE, water + rng.uniform(25, 80))
        for built in [self.land, *self.piers]:
            fill(pixels, built, BOX, concrete)
        shadow = np.array([*rng.uniform(-6, 6, 2), 0, 0, 0])
        for outline, bodies in [(BOX, self.decoys), (_HULL, self.moored + self.sailing)]:
            for body in bodies:
                fill(pixels, body + shadow, outline, water * 0.5)
            for body in bodies:
                deck = paint(rng, 150 if outline is _HULL else 70, 205)
                fill(pixels, body, outline, deck)
                for _ in range(rng.integers(3, 10) if outline is _HULL else rng.integers(3)):
                    fitting = BOX * rng.uniform([0.02, 0.2], [0.15, 0.7])
                    fitting[:, 0] += rng.uniform(-0.75, 0.45)
                    fill(pixels, body, fitting, deck * rng.uniform(0.55, 1.4))
        return weathered(pixels, rng)


def _ship_sides(rng: np.random.Generator) -> np.ndarray:
    """Length and width. Longer ships tend to be more slender."""
    rank = rng.random()
    length = np.interp(rank, _QUANTILES, _LENGTHS)
    aspect = np.interp(rank if rng.random() < 0.4 else rng.random(), _QUANTILES, _ASPECTS)
    return np.array([length, length / aspect])
