"""DOTA's text formats (Xia et al., 2018): label files, and Task 1 detections."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rsrepro.boxes.detections import Detections
from rsrepro.data.dataset import LabelledImage
from rsrepro.data.readers.common import (
    Label,
    class_name,
    entries,
    labelled_image,
    lines,
    number,
    numbers,
)
from rsrepro.errors import InputError

_HEADERS = ("imagesource", "gsd", "acquisition dates")
_TASK1_PREFIX = "task1_"


def read_labels(path: Path) -> LabelledImage:
    """Rows of `x1 y1 … x4 y4 class [difficult]`. Any flag but 0 is difficult; tilers write 2."""
    labels = []
    for line, text in lines(path):
        if text.partition(":")[0].strip().lower() in _HEADERS:
            continue
        fields = text.split()
        if len(fields) not in (9, 10):
            raise InputError(
                f"{path}, line {line}: {len(fields)} fields. Write eight coordinates, a class and "
                "optionally the difficult flag, with spaces between them."
            )
        if fields[8].lstrip("+-").replace(".", "", 1).isdigit():
            raise InputError(
                f"{path}, line {line}: the ninth field, {fields[8]}, is a number. "
                "Write the class's name there, after eight coordinates."
            )
        difficult = len(fields) == 10 and number(fields[9], path, line) != 0
        labels.append(Label(numbers(fields[:8], path, line), fields[8], difficult))
    return labelled_image(path.stem, labels)


def task1_files(folder: Path) -> dict[str, Path]:
    """A folder's `Task1_<class>.txt` files, by class."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Give one with Task1_<class>.txt files.")
    files: dict[str, Path] = {}
    for path in entries(folder):
        if path.name.lower().startswith(_TASK1_PREFIX) and path.suffix.lower() == ".txt":
            name = class_name(path.stem[len(_TASK1_PREFIX) :])
            if files.setdefault(name, path) != path:
                raise InputError(f"{files[name]} and {path.name} name one class. Remove one.")
    if not files:
        raise InputError(f"{folder}: no Task1_<class>.txt files. Give the folder that holds them.")
    return files


def read_task1(
    files: dict[str, Path], image_names: Sequence[str], classes: Sequence[str]
) -> list[Detections]:
    """Rows of `image score x1 y1 … x4 y4` → the detections of each named image."""
    index_of = {name: index for index, name in enumerate(image_names)}
    values, owners, labels = [], [], []
    for name, path in files.items():
        label = classes.index(name)
        for line, text in lines(path):
            image, *fields = text.rsplit(maxsplit=9)  # An image's name may hold spaces.
            if len(fields) != 9:
                raise InputError(
                    f"{path}, line {line}: {len(fields) + 1} fields. Write the image's name, a "
                    "score and eight coordinates, with spaces between them."
                )
            if image not in index_of:
                raise InputError(
                    f"{path}, line {line}: the labels have no image named {image[:80]!r}. Check "
                    "that the row is a name without its extension and nine numbers, and that "
                    "--split names the split that the detections are for."
                )
            values += numbers(fields, path, line)
            owners.append(index_of[image])
            labels.append(label)
    table = np.array(values).reshape(-1, 9)
    found = Detections(table[:, 1:].reshape(-1, 4, 2), table[:, 0], np.array(labels, dtype=int))
    ends = np.bincount(np.array(owners, dtype=int), minlength=len(image_names)).cumsum()
    return [found[rows] for rows in np.split(np.argsort(owners, kind="stable"), ends[:-1])]
