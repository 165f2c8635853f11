"""Detections in the format of DOTA's Task 1: a file for each class, and a row for each box."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from rsrepro.boxes.detections import Detections
from rsrepro.data.readers.folders import entries
from rsrepro.data.readers.labels import class_name, lines, numbers
from rsrepro.errors import InputError

MAX_BYTES = 2**30
_TASK1_PREFIX = "task1_"


def task1_files(folder: Path) -> dict[str, Path]:
    """A folder's `Task1_<class>.txt` files, by class."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Give one with Task1_<class>.txt files.")
    files: dict[str, Path] = {}
    for path in entries(folder):
        if path.name.lower().startswith(_TASK1_PREFIX) and path.suffix.lower() == ".txt":
            name = class_name(unquote(path.stem[len(_TASK1_PREFIX) :]))
            if files.setdefault(name, path) != path:
                raise InputError(f"{files[name]} and {path.name} name one class. Remove one.")
    if not files:
        raise InputError(f"{folder}: no Task1_<class>.txt files. Give the folder that holds them.")
    return files


def _index_of(image_names: Sequence[str]) -> dict[str, int]:
    """An image named FOLDER/NAME also answers to NAME, if no other does."""
    stems = [name.rpartition("/")[2] for name in image_names]
    counts = Counter(stems)
    short = {stem: index for index, stem in enumerate(stems) if counts[stem] == 1}
    return short | {name: index for index, name in enumerate(image_names)}


def read_task1(
    files: Mapping[str, Path], image_names: Sequence[str], classes: Sequence[str]
) -> list[Detections]:
    """Rows of `image score x1 y1 … x4 y4` → the detections of each named image."""
    index_of = _index_of(image_names)
    values, owners, labels = [], [], []
    for name, path in files.items():
        label = classes.index(name)
        for line, text in lines(path, MAX_BYTES):
            image, *fields = text.rsplit(maxsplit=9)  # An image's name may hold spaces.
            if len(fields) != 9:
                raise InputError(
                    f"{path}, line {line}: {len(fields) + 1} fields. Write the image's name, a "
                    "score and eight coordinates, with spaces between them."
                )
            if image not in index_of:
                raise InputError(
                    f"{path}, line {line}: the labels have no image named {image[:80]!r}. Check "
                    "that the row is a name without its extension, then nine numbers. Where two "
                    "folders hold that name, write it as FOLDER/NAME."
                )
            values += numbers(fields, path, line)
            owners.append(index_of[image])
            labels.append(label)
    table = np.array(values).reshape(-1, 9)
    found = Detections(table[:, 1:].reshape(-1, 4, 2), table[:, 0], np.array(labels, dtype=int))
    ends = np.bincount(np.array(owners, dtype=int), minlength=len(image_names)).cumsum()
    return [found[rows] for rows in np.split(np.argsort(owners, kind="stable"), ends[:-1])]
