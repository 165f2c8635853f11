"""From a label file to a labelled image: parsing text, and refusing bad values."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BytesIO, TextIOWrapper
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsrepro.boxes.corners import from_bounds, signed_areas, untangle
from rsrepro.data.dataset import LabelledImage
from rsrepro.errors import InputError

MAX_COORDINATE = 1e9
MAX_LABEL_BYTES = 2**24


class Label(NamedTuple):
    """One object as a label file gives it. `corners` is x1, y1, … x4, y4."""

    corners: Sequence[float]
    name: str
    line: int
    difficult: bool = False


def horizontal(edges: Sequence[float], name: str, line: int, difficult: bool = False) -> Label:
    """From xmin, ymin, xmax and ymax."""
    return Label(from_bounds(np.array([edges])).ravel().tolist(), name, line, difficult)


def read_labels_file(path: Path, limit: int = MAX_LABEL_BYTES) -> bytes:
    if path.stat().st_size > limit:
        raise InputError(f"{path}: over the limit of {limit >> 20:,} MB for such a file. Split it.")
    return path.read_bytes()


def lines(path: Path, limit: int = MAX_LABEL_BYTES) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    try:
        text = TextIOWrapper(BytesIO(read_labels_file(path, limit)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from None
    numbered = enumerate(map(str.strip, text.split("\n")), start=1)
    return ((line, content) for line, content in numbered if content)


def number(text: str, path: Path, line: int) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) <= MAX_COORDINATE:
        raise InputError(
            f"{path}, line {line}: {text[:40]!r} is not a number within ±{MAX_COORDINATE:.0e}. "
            "Write one such as 12.5."
        )
    return value


def numbers(fields: Sequence[str], path: Path, line: int) -> list[float]:
    return [number(text, path, line) for text in fields]


def class_name(text: str) -> str:
    """One spelling for a class, wherever it is read."""
    return unicodedata.normalize("NFC", text.strip().lower())


def background(name: str, image: Path) -> LabelledImage:
    """An image that needs no label file to say that it holds no object."""
    return replace(labelled_image(image, []), name=name, source=image, label_file=None)


def labelled_image(path: Path, labels: Sequence[Label]) -> LabelledImage:
    """Boxes of zero area are skipped and counted."""
    corners = np.array([label.corners for label in labels], dtype=float).reshape(-1, 4, 2)
    has_area = np.abs(signed_areas(untangle(corners))) > 1e-9
    kept, flat = list(compress(labels, has_area)), compress(labels, ~has_area)
    return LabelledImage(
        path.stem,
        corners[has_area],
        classes=tuple(class_name(label.name) for label in kept),
        difficult=np.array([label.difficult for label in kept], dtype=bool),
        label_file=path,
        lines=tuple(label.line for label in kept),
        skipped=tuple((label.line, class_name(label.name)) for label in flat),
    )
