"""Keeping training and test images apart."""

import math
from collections import defaultdict
from collections.abc import Set
from dataclasses import replace
from statistics import mode

import numpy as np

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.places import repeats
from rsrepro.errors import InputError

VALIDATION_SHARE = 0.2
TEST_SHARE = 0.2


def with_test_split(dataset: Dataset) -> Dataset:
    """Split a set that has no split, class by class. An image is of its commonest class.

    Images go by their content, so copies stay together and every machine draws the same split.
    """
    if dataset.splits.keys() not in ({"all"}, {"train"}):
        return dataset
    (images,) = dataset.splits.values()
    by_class = defaultdict(list)
    for digest, image in {image.digest: image for image in images}.items():
        by_class[mode(sorted(image.classes) or [""])].append(digest)
    tested: set[str] = set()
    for digests in by_class.values():
        digests.sort(key=lambda digest: digest[::-1])  # `for_validation` reads the other end.
        tested.update(digests[: round(TEST_SHARE * len(digests))])
    splits = {
        "train": [image for image in images if image.digest not in tested],
        "test": [image for image in images if image.digest in tested],
    }
    note = "The set has no official split: a fifth of each class's images are for testing."
    return replace(dataset, splits=splits, notes=(*dataset.notes, note))


def only_classes(dataset: Dataset, classes: Set[str]) -> Dataset:
    """Other objects become background, and images that show only such objects are left out."""

    def narrowed(image: LabelledImage) -> LabelledImage:
        return image.only([index for index, name in enumerate(image.classes) if name in classes])

    splits = {
        split: [narrowed(i) for i in images if not i.classes or not classes.isdisjoint(i.classes)]
        for split, images in dataset.splits.items()
    }
    note = f"Only these classes are used: {', '.join(sorted(classes))}."
    return replace(dataset, splits=splits, notes=(*dataset.notes, note))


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
