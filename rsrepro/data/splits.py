"""Keeping training and test images apart."""

import math
from dataclasses import replace

import numpy as np

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.places import repeats
from rsrepro.errors import InputError

VALIDATION_SHARE = 0.2


def without_leaks(dataset: Dataset, deadline: float = math.inf) -> Dataset:
    """Drop each training image that has a copy, or another view of its place, among the tests."""
    tested = {image.digest for image in dataset.split("test")}
    copies = [image.digest in tested for image in dataset.split("train")]
    dataset = _without(dataset, copies, "holds a copy")
    if dataset.repeats_places:
        views = repeats(dataset.split("train"), dataset.split("test"), deadline)
        dataset = replace(_without(dataset, views, "shows the same place"), repeats_places=False)
    return dataset


def _without(dataset: Dataset, dropped: list[bool], reason: str) -> Dataset:
    if not any(dropped):
        return dataset
    train = [image for image, drop in zip(dataset.split("train"), dropped, strict=True) if not drop]
    note = f"Training images dropped because the test split {reason}: {sum(dropped)}."
    return replace(dataset, splits=dataset.splits | {"train": train}, notes=(*dataset.notes, note))


def training_part(dataset: Dataset, deadline: float = math.inf) -> Dataset:
    """Only what a detector may learn from: the training split, or all of a set that has none."""
    if "all" in dataset.splits and "train" not in dataset.splits:
        dataset = replace(dataset, splits={"train": dataset.split("all")})
    if dataset.splits.get("test"):
        dataset = without_leaks(dataset, deadline)
    if not len(dataset.rectangles("train")):
        raise InputError(f"{dataset.name}: its training images hold no objects. Label some.")
    return replace(dataset, splits={"train": dataset.split("train")})


def for_validation(dataset: Dataset) -> Dataset:
    """A data set for choosing settings, whose test split is a part of the training split.

    That part is the official validation list or, without one, a fifth chosen by the images'
    content, which is the same on every machine and keeps copies together.
    """
    train = dataset.split("train")
    official = dataset.splits.get("val")
    if official is dataset.splits.get("test"):  # DOTA's is already the test split.
        official = None
    held_out = official or [
        image for image in train if int(image.digest[:8], 16) < VALIDATION_SHARE * 16**8
    ]
    digests = {image.digest for image in held_out}
    splits = {"train": [image for image in train if image.digest not in digests], "test": held_out}
    note = "Scores are on a validation part of the training split, not on the test split."
    return _part(replace(dataset, name=f"{dataset.name}_validation"), splits, note)


def sample(dataset: Dataset, train: int, test: int) -> Dataset:
    """At most so many images of each split, evenly spaced through it."""

    def spaced(images: list[LabelledImage], count: int) -> list[LabelledImage]:
        return [images[i] for i in np.unique(np.linspace(0, len(images) - 1, count).astype(int))]

    splits = {
        "train": spaced(dataset.split("train"), train),
        "test": spaced(dataset.split("test"), test),
    }
    return _part(dataset, splits, "Only a sample of the images was used.")


def _part(dataset: Dataset, splits: dict[str, list[LabelledImage]], note: str) -> Dataset:
    return replace(dataset, splits=splits, whole=False, notes=(*dataset.notes, note))
