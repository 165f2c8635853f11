"""What all readers share: finding files, parsing text, and refusing bad values."""

import math
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsrepro.boxes.corners import from_bounds, signed_areas, untangle
from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.images import IMAGE_SUFFIXES
from rsrepro.errors import InputError

MAX_COORDINATE = 1e9


class Label(NamedTuple):
    """One object as a label file gives it. `corners` is x1, y1, … x4, y4."""

    corners: Sequence[float]
    name: str
    difficult: bool


def horizontal(edges: Sequence[float], name: str, difficult: bool = False) -> Label:
    """From xmin, ymin, xmax and ymax."""
    return Label(from_bounds(np.array([edges])).ravel().tolist(), name, difficult)


def entries(folder: Path) -> list[Path]:
    """A folder's contents in order, without what file managers and archivers leave there."""
    paths = sorted(folder.iterdir(), key=lambda path: path.name)
    return [path for path in paths if not path.name.startswith((".", "__MACOSX"))]


def child(folder: Path, *names: str) -> Path | None:
    """`folder`/`names`… in any letter case, or None."""
    for name in names:
        present = entries(folder) if folder.is_dir() else []
        matches = [path for path in present if path.name.lower() == name.lower()]
        if not matches:
            return None
        folder = folder / name if folder / name in matches else matches[0]
    return folder


def files_by_stem(folder: Path | None, suffixes: Sequence[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in entries(folder) if folder else []:
        if path.suffix.lower() in suffixes and found.setdefault(path.stem, path) != path:
            raise InputError(f"{found[path.stem]} and {path.name} share a name. Remove one.")
    return found


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    try:
        text = path.read_text(encoding="utf-8-sig")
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


def labelled_image(name: str, labels: Sequence[Label]) -> LabelledImage:
    """Boxes of zero area are skipped and counted."""
    corners = np.array([label.corners for label in labels], dtype=float).reshape(-1, 4, 2)
    kept = np.flatnonzero(np.abs(signed_areas(untangle(corners))) > 1e-9).tolist()
    return LabelledImage(
        name,
        corners[kept],
        classes=tuple(class_name(labels[i].name) for i in kept),
        difficult=np.array([labels[i].difficult for i in kept], dtype=bool),
        skipped=len(labels) - len(kept),
    )


def left_out_notes(images: Iterable[LabelledImage], unlabelled: int = 0) -> list[str]:
    counts = {
        "Boxes of zero area skipped": sum(image.skipped for image in images),
        "Images left out because they have no label file": unlabelled,
    }
    return [f"{what}: {count}." for what, count in counts.items() if count]


def paired_images(
    image_folder: Path | None,
    label_folder: Path | None,
    suffix: str,
    read_labels: Callable[[Path], LabelledImage],
    wanted: Set[str] | None = None,
) -> tuple[dict[str, LabelledImage], int]:
    """The labelled images by stem, and the number with no label file; of all, or those `wanted`."""
    image_files = files_by_stem(image_folder, IMAGE_SUFFIXES)
    label_files = files_by_stem(label_folder, [suffix])
    for stem in sorted(label_files.keys() - image_files.keys()):
        raise InputError(
            f"{label_files[stem]}: the data set has no image of that name. "
            "Add the image, or remove the label file."
        )
    wanted = image_files.keys() if wanted is None else wanted
    images = {
        stem: replace(read_labels(label_files[stem]), source=image_files[stem])
        for stem in sorted(wanted & label_files.keys())
    }
    return images, len(wanted) - len(images)


def listed_dataset(
    name: str,
    image_folder: Path | None,
    label_folder: Path | None,
    list_folder: Path | None,
    read_labels: Callable[[Path], LabelledImage],
    only: Sequence[str] = (),
) -> Dataset:
    """A set of images, XML labels and lists of names. Each list, or `only` some, is a split.

    `trainval` is the training split where it exists. With no lists, the one split is `all`.
    """
    image_files = files_by_stem(image_folder, IMAGE_SUFFIXES)
    lists = {
        stem.lower(): _listed_names(path, image_files)
        for stem, path in files_by_stem(list_folder, [".txt"]).items()
        if not only or stem.lower() in only
    } or {"all": sorted(image_files)}
    if "trainval" in lists:
        lists["train"] = lists["trainval"]
    listed = {stem for stems in lists.values() for stem in stems}
    images, unlabelled = paired_images(image_folder, label_folder, ".xml", read_labels, listed)
    notes = left_out_notes(images.values(), unlabelled)
    if unlisted := len(image_files.keys() - listed):
        notes.append(f"Images left out because no split lists them: {unlisted}.")
    splits = {key: [images[s] for s in stems if s in images] for key, stems in lists.items()}
    return Dataset(name, splits, notes=tuple(notes))


def _listed_names(path: Path, image_files: dict[str, Path]) -> list[str]:
    names = set()
    for line, text in lines(path):
        stem = text if text in image_files else Path(text).stem
        if stem not in image_files:
            raise InputError(
                f"{path}, line {line}: no image is named {text[:80]!r}. "
                "Add the image, or remove the line."
            )
        names.add(stem)
    return sorted(names)
