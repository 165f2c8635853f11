"""NWPU VHR-10 (Cheng et al., 2014): positive and negative image sets, and ground truth."""

import re
from pathlib import Path

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.images import IMAGE_SUFFIXES
from rsrepro.data.readers.folders import child, files_by_stem
from rsrepro.data.readers.labels import (
    background,
    horizontal,
    labelled_image,
    lines,
    number,
    numbers,
)
from rsrepro.data.readers.pairing import left_out_notes, paired_images
from rsrepro.data.readers.problems import one_of_many
from rsrepro.data.splits import with_test_split
from rsrepro.errors import InputError

DESCRIPTION = "NWPU VHR-10 (positive image set, and ground truth)"
_NAMES = """airplane ship storage-tank baseball-diamond tennis-court basketball-court
    ground-track-field harbor bridge vehicle"""
_CLASSES: dict[float, str] = dict(enumerate(_NAMES.split(), start=1))
_ROW = re.compile(r"\(([^,]*),([^,]*)\)\s*,\s*\(([^,]*),([^,]*)\)\s*,([^,]*)")
_POSITIVE_IMAGES = 650


def read_labels(path: Path) -> LabelledImage:
    """Rows of `(x1,y1),(x2,y2),class`."""
    labels = []
    for line, text in lines(path):
        with one_of_many:
            row = _ROW.fullmatch(text)
            if not row or (kind := number(row[5], path, line)) not in _CLASSES:
                raise InputError(
                    f"{path}, line {line}: {text[:80]!r} is no row of NWPU VHR-10. "
                    "Write (x1,y1),(x2,y2),class with a class from 1 to 10."
                )
            labels.append(horizontal(numbers(row.groups()[:4], path, line), _CLASSES[kind], line))
    return labelled_image(path, labels)


def recognise(folder: Path) -> bool:
    return bool(child(folder, "positive image set") and child(folder, "ground truth"))


def has_split(_folder: Path) -> bool:
    return True


def read(folder: Path) -> Dataset:
    """The negative set is background. It numbers its images as the positive set does."""
    positive, unlabelled = paired_images(
        child(folder, "positive image set"), child(folder, "ground truth"), ".txt", read_labels
    )
    images = list(positive.values()) + [
        background(f"negative/{stem}", path)
        for stem, path in files_by_stem(child(folder, "negative image set"), IMAGE_SUFFIXES).items()
    ]
    notes, whole = left_out_notes(images, unlabelled), len(positive) == _POSITIVE_IMAGES
    return with_test_split(Dataset("nwpu_vhr10", {"all": images}, whole, notes=tuple(notes)))
