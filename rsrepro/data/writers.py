"""Detections, by image name, to files."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from rsrepro.boxes.detections import Detections
from rsrepro.files import inert, replacing, write_text

CSV_NAME = "detections.csv"
PICTURE_ENDING = ".detected.jpg"


def task1_name(label: str) -> str:
    return f"Task1_{_file_name(label)}.txt"


def picture_names(images: Iterable[str]) -> dict[str, str]:
    """Distinct even where the file system ignores letter case."""
    seen: Counter[str] = Counter()
    names = {}
    for image in images:
        seen[image.casefold()] += 1
        again = f"%20{seen[image.casefold()]}" if seen[image.casefold()] > 1 else ""
        names[image] = _file_name(image) + again + PICTURE_ENDING
    return names


def _file_name(text: str) -> str:
    """What a file name cannot hold is percent-encoded."""
    unsafe = '%/\\:*?"<>|'
    return "".join(quote(c, safe="") if c in unsafe or not c.isprintable() else c for c in text)


def write_task1(folder: Path, found: Mapping[str, Detections], classes: Sequence[str]) -> None:
    """A file for each class, even with no rows, so that none is left from an earlier call."""
    lines: list[list[str]] = [[] for _ in classes]
    for image, label, numbers in _rows(found):
        lines[label].append(f"{image} {' '.join(numbers)}\n")
    for name, rows in zip(classes, lines, strict=True):
        write_text(folder / task1_name(name), "".join(rows))


def write_csv(folder: Path, found: Mapping[str, Detections], classes: Sequence[str]) -> None:
    with (
        replacing(folder / CSV_NAME) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        table = csv.writer(file)
        table.writerow(["image", "class", "score", *(a + n for n in "1234" for a in "xy")])
        table.writerows([inert(i), inert(classes[c]), *numbers] for i, c, numbers in _rows(found))


def _rows(found: Mapping[str, Detections]) -> Iterator[tuple[str, int, list[str]]]:
    for image, boxes in found.items():
        table = np.column_stack([boxes.scores, boxes.corners.reshape(-1, 8)]).tolist()
        for label, (score, *corners) in zip(boxes.labels.tolist(), table, strict=True):
            yield image, label, [f"{score:.6f}", *(f"{value:.2f}" for value in corners)]
