"""Generated airport scenes, with cars and planes of about UCAS-AOD's sizes.

Cars stand door to door in the rows of a car park. Planes have nearly square boxes, and point any
way. Sheds and containers of the same sizes lie among them.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from rsrepro.boxes.corners import to_corners
from rsrepro.boxes.iou import paired_iou
from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.generated import generated_dataset
from rsrepro.data.generated.painting import BOX, axes, fill, ground, mirrored, paint, weathered

_EXTENT = np.array([640, 448])
_CAR = mirrored([[-1, 0.7], [-0.85, 1], [0.7, 1], [1, 0.6]])
_GLASS, _ROOF = BOX * [0.55, 0.8] - [0.12, 0], BOX * [0.27, 0.8] - [0.2, 0]
_WINGS = mirrored([[-0.1, 0], [-0.35, 1], [-0.22, 1], [0.35, 0]])
_TAIL = mirrored([[-0.9, 0], [-1, 0.36], [-0.9, 0.36], [-0.65, 0]])
_FUSELAGE = mirrored([[-1, 0.03], [-0.6, 0.11], [0.8, 0.11], [1, 0.02]])


def airport_dataset(train: int = 150, test: int = 24) -> Dataset:
    return generated_dataset(lambda seed, name: Airport.plan(seed).labelled(name), train, test)


@dataclass
class Airport:
    """A scene's plan: (N, 5) boxes, and the kind of each."""

    seed: tuple[int, int]
    boxes: np.ndarray
    kinds: list[str]
    extent: ClassVar = _EXTENT
    outlines: ClassVar = {"car": [_CAR], "plane": [_WINGS, _TAIL, _FUSELAGE], "shed": [BOX]}

    @classmethod
    def plan(cls, seed: tuple[int, int]) -> Self:
        """Car parks and aprons take turns."""
        rng, scene = np.random.default_rng(seed), cls(seed, np.zeros((0, 5)), [])
        if seed[1] % 2:
            planes = rng.integers(3, 11)
            while len(scene.kinds) < planes:
                length = np.exp(rng.uniform(np.log(50), np.log(140)))
                scene.add("plane", anywhere(length, length * rng.uniform(0.85, 1.05), rng))
        else:
            scene.add("car", _car_park(rng))
        for _ in range(rng.integers(3, 8)):
            scene.add("shed", anywhere(rng.uniform(40, 130), rng.uniform(20, 70), rng))
        return scene

    def add(self, kind: str, boxes: np.ndarray) -> None:
        """Add those that lie in the frame and touch nothing that was there before."""
        corners, taken = to_corners(boxes), to_corners(self.boxes)
        pairs = corners.repeat(len(taken), axis=0), np.tile(taken, (len(boxes), 1, 1))
        touching = paired_iou(*pairs).reshape(len(boxes), len(taken)).any(axis=1)
        kept = boxes[((corners >= 0) & (corners <= _EXTENT)).all(axis=(1, 2)) & ~touching]
        self.boxes = np.vstack([self.boxes, kept])
        self.kinds += [kind] * len(kept)

    def labelled(self, name: str) -> LabelledImage:
        kept = [index for index, kind in enumerate(self.kinds) if kind != "shed"]
        corners, classes = to_corners(self.boxes[kept]), tuple(self.kinds[i] for i in kept)
        return LabelledImage(name, corners, classes, np.zeros(len(kept), bool), self.draw)

    def draw(self) -> np.ndarray:
        rng = np.random.default_rng([*self.seed, 1])
        tarmac = paint(rng, 70, 140)
        pixels = ground(_EXTENT, tarmac)
        for width, colour in [(90, paint(rng, 60, 150)), *[(2, paint(rng, 170, 220))] * 4]:
            fill(pixels, anywhere(1500, width, rng)[0], BOX, colour)  # A road, and markings.
        shadow = np.array([*rng.uniform(-4, 4, 2), 0, 0, 0])
        for box, kind in zip(self.boxes, self.kinds, strict=True):
            for outline in self.outlines[kind]:
                fill(pixels, box + shadow, outline, tarmac * 0.45)
        for box, kind in zip(self.boxes, self.kinds, strict=True):
            body = paint(rng, 180, 240) if kind == "plane" else paint(rng, 50, 230, tint=25)
            for outline in self.outlines[kind]:
                fill(pixels, box, outline, body * rng.uniform(0.9, 1))
            self.adorn(pixels, box, kind, body, rng)
        return weathered(pixels, rng)

    def adorn(
        self,
        pixels: np.ndarray,
        box: np.ndarray,
        kind: str,
        body: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Draw what lies on an object whose colour is `body`."""
        if kind == "car":
            fill(pixels, box, _GLASS, paint(rng, 20, 45))
            fill(pixels, box, _ROOF, body)


def anywhere(length: float, width: float, rng: np.random.Generator) -> np.ndarray:
    return np.array([[*rng.uniform(0, _EXTENT), length, width, rng.uniform(0, 2 * np.pi)]])


def _car_park(rng: np.random.Generator) -> np.ndarray:
    """(N, 5): rows of bays, most of them taken."""
    angle, length = rng.uniform(0, np.pi), rng.uniform(45, 70)
    bays = np.mgrid[: rng.integers(2, 5), : rng.integers(9, 16)].reshape(2, -1).T
    bays = (bays - bays.mean(axis=0))[rng.random(len(bays)) < rng.uniform(0.75, 0.95)]
    places = bays * length * [1.7, 0.58] + rng.normal(0, [2, 0.5], bays.shape)
    centres = _EXTENT * rng.uniform(0.35, 0.65, 2) + places @ axes(angle)
    sides = length * rng.uniform([0.88, 0.42], [1.08, 0.47], bays.shape)
    headings = angle + np.pi * rng.integers(2, size=len(bays)) + rng.normal(0, 0.015, len(bays))
    return np.column_stack([centres, sides, headings])
