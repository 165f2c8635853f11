"""The one record for a labelled image, and a data set of them."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from rsrepro.boxes.corners import to_rectangles
from rsrepro.data.images import read_image
from rsrepro.errors import InputError

Source = Path | Callable[[], np.ndarray]


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """An image and its objects: corners (N, 4, 2) as labelled, class names and difficult flags.

    `source` is a file, a function that draws the image, or None for labels on their own.
    `lines` are the objects' own in `label_file`, and `skipped` the line and class of each box of
    zero area that it held.
    """

    name: str
    corners: np.ndarray
    classes: tuple[str, ...]
    difficult: np.ndarray
    source: Source | None = None
    label_file: Path | None = None
    lines: tuple[int, ...] = ()
    skipped: tuple[tuple[int, str], ...] = ()

    def pixels(self) -> np.ndarray:
        """(H, W, 3) RGB bytes."""
        if self.source is None:
            raise InputError(f"{self.name} has labels but no image. Give the whole data set.")
        return read_image(self.source) if isinstance(self.source, Path) else self.source()

    @cached_property
    def extent(self) -> np.ndarray:
        """Width and height."""
        return np.array(self.pixels().shape[1::-1])

    @cached_property
    def rectangles(self) -> np.ndarray:
        """(N, 5): what training uses. Scoring uses the corners."""
        return to_rectangles(self.corners)

    @cached_property
    def digest(self) -> str:
        """Equal for copies of one image. A drawn image is known by its name."""
        if not isinstance(self.source, Path):
            return hashlib.sha256(self.name.encode()).hexdigest()
        with self.source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def only(self, objects: Sequence[int]) -> Self:
        """With the objects at these indices."""
        return replace(
            self,
            corners=self.corners[list(objects)],
            classes=tuple(self.classes[index] for index in objects),
            difficult=self.difficult[list(objects)],
            lines=tuple(self.lines[index] for index in objects if self.lines),
        )

    def labels(self, classes: Sequence[str]) -> np.ndarray:
        """(N,): the index of each object's class in `classes`."""
        return np.array([classes.index(name) for name in self.classes], dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Named splits of labelled images.

    `whole` says that this is a published set, complete, with its official split. `notes` are
    sentences for the report about anything that was left out. `label_offset` is what to add to a
    label's x and y to reach the pixels that it means: training adds it and detection takes it off
    again, so scores are always against the corners as labelled. `repeats_places` says that its
    images may be turned or shifted views of one another, under a split of our own. `colours` are
    the mean and deviation of red, green and blue, for a network to use in place of ImageNet's.
    """

    name: str
    splits: dict[str, list[LabelledImage]] = field(repr=False)
    whole: bool = False
    generated: bool = False
    notes: tuple[str, ...] = ()
    label_offset: float = 0.0
    repeats_places: bool = False
    colours: tuple[tuple[float, ...], tuple[float, ...]] | None = None

    def split(self, name: str) -> list[LabelledImage]:
        if not self.splits.get(name):
            present = ", ".join(key for key, images in self.splits.items() if images) or "none"
            raise InputError(
                f"{self.name} has no images in a split named {name!r}. Its splits: {present}. "
                "Name one of those, or add that split."
            )
        return self.splits[name]

    @cached_property
    def classes(self) -> tuple[str, ...]:
        images = (image for split in self.splits.values() for image in split)
        return tuple(sorted({name for image in images for name in image.classes}))

    def rectangles(self, split: str) -> np.ndarray:
        """(N, 5): every object of a split."""
        return np.concatenate([image.rectangles for image in self.split(split)])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any image, label or split that a run uses, and not with its folder."""
        total = hashlib.sha256(str(self.label_offset).encode())
        for split in ("train", "test"):
            for image in self.splits.get(split, []):
                # Rounded, since the last bit of a sine differs between processors.
                corners = (image.corners.round(3) + 0.0).tolist()
                facts = [split, image.digest, image.classes, corners, image.difficult.tolist()]
                total.update(json.dumps(facts).encode())
        return total.hexdigest()[:16]
