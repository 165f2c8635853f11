"""DOTA (Xia et al., 2018): train/ and val/, each with images/ and labelTxt/."""

from dataclasses import replace
from pathlib import Path

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.readers.common import (
    Label,
    child,
    labelled_image,
    left_out_notes,
    lines,
    number,
    numbers,
    paired_images,
)
from rsrepro.errors import InputError

DESCRIPTION = "DOTA (images and labelTxt, alone or under train and val)"
_HEADERS = ("imagesource", "gsd", "acquisition dates")
_SPLITS = ("train", "val", "test")
_OFFICIAL_SIZES = {"train": 1411, "val": 458}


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


def _parts(folder: Path) -> dict[str, Path]:
    """The folder of each split that has labels."""
    named = {name: child(folder, name) for name in _SPLITS} | {"all": folder}
    parts = {name: path for name, path in named.items() if path and child(path, "labelTxt")}
    return {name: path for name, path in parts.items() if child(path, "images")}


def recognise(folder: Path) -> bool:
    return bool(_parts(folder))


def has_split(folder: Path) -> bool:
    return "train" in _parts(folder)


def read(folder: Path) -> Dataset:
    """DOTA's test labels are not public, so without any, val/ serves as the test split."""
    splits, unlabelled = {}, 0
    for name, part in _parts(folder).items():
        images, without = paired_images(
            child(part, "images"), child(part, "labelTxt"), ".txt", read_labels
        )
        splits[name] = list(images.values())
        unlabelled += without
    notes = left_out_notes((image for part in splits.values() for image in part), unlabelled)
    whole = {name: len(images) for name, images in splits.items()} == _OFFICIAL_SIZES
    if "val" in splits:
        splits.setdefault("test", splits["val"])
    dataset = Dataset("dota", splits, whole, notes=tuple(notes))
    # A user's own set in this layout must not overwrite DOTA's results.
    is_dota = {"small-vehicle", "large-vehicle", "harbor"} <= set(dataset.classes)
    return dataset if is_dota else replace(dataset, name=folder.resolve().name, whole=False)
