"""The one record for a labelled image, and a data set of them."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from rsrepro.boxes.corners import to_rectangles
from rsrepro.data.images import read_image
from rsrepro.errors import InputError

Source = Path | Callable[[], np.ndarray]


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """An image and its objects: corners (N, 4, 2) as labelled, class names and difficult flags.

    `source` is a file, a function that draws the image, or None for labels on their own.
    `skipped` counts the boxes of zero area that the label file held.
    """

    name: str
    corners: np.ndarray
    classes: tuple[str, ...]
    difficult: np.ndarray
    source: Source | None = None
    skipped: int = 0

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
        content = self.source.read_bytes() if isinstance(self.source, Path) else self.name.encode()
        return hashlib.sha256(content).hexdigest()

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
                "Name one of those, or add the split's list under ImageSets."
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


def generated(
    scene: Callable[[tuple[int, int], str], LabelledImage], train: int, test: int
) -> Dataset:
    """So many scenes for each split, each made from a seed of its own and a name."""
    splits = {
        name: [scene((part, index), f"{name}{index:04}") for index in range(count)]
        for part, (name, count) in enumerate([("train", train), ("test", test)])
    }
    return Dataset("generated", splits, generated=True)
