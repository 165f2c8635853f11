"""DOTA (Xia et al., 2018): train/ and val/, each with images/ and a folder of labels."""

from dataclasses import replace
from pathlib import Path

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.readers.folders import child
from rsrepro.data.readers.labels import Label, labelled_image, lines, number, numbers
from rsrepro.data.readers.pairing import split_dataset, tested_on_val
from rsrepro.data.readers.problems import one_of_many
from rsrepro.errors import InputError

DESCRIPTION = "DOTA (images and labelTxt, alone or under train and val)"
_HEADERS = ("imagesource", "gsd", "acquisition dates")
# The makers' folders and TorchGeo's. The first version that every split has is read.
_LABEL_FOLDERS = {
    "labelTxt": "labelTxt",
    "labelTxt-v1.5/DOTA-v1.5_{split}": "v1.5",
    "labelTxt-v1.5": "v1.5",
    "annotations/version1.5": "v1.5",
    "labelTxt-v1.0/labelTxt": "v1.0",
    "labelTxt-v1.0": "v1.0",
    "annotations/version1.0": "v1.0",
}
_SPLITS = ("train", "val", "test")
_OFFICIAL_SIZES = {"train": 1411, "val": 458}


def read_labels(path: Path) -> LabelledImage:
    """Rows of `x1 y1 … x4 y4 class [difficult]`. Any flag but 0 is difficult; tilers write 2."""
    labels = []
    for line, text in lines(path):
        if text.partition(":")[0].strip().lower() in _HEADERS:
            continue
        with one_of_many:
            fields = text.split()
            if len(fields) not in (9, 10):
                raise InputError(
                    f"{path}, line {line}: {len(fields)} fields. Write eight coordinates, a class "
                    "and optionally the difficult flag, with spaces between them."
                )
            if fields[8].lstrip("+-").replace(".", "", 1).isdigit():
                raise InputError(
                    f"{path}, line {line}: the ninth field, {fields[8]}, is a number. "
                    "Write the class's name there, after eight coordinates."
                )
            difficult = len(fields) == 10 and number(fields[9], path, line) != 0
            labels.append(Label(numbers(fields[:8], path, line), fields[8], line, difficult))
    return labelled_image(path, labels)


def _parts(folder: Path) -> dict[str, tuple[Path, dict[str, Path]]]:
    """For each split that has labels: the folder of its images, and those of labels by version."""
    parts = {}
    for split, part in ({name: child(folder, name) for name in _SPLITS} | {"all": folder}).items():
        if part and (images := child(part, "images")):
            labels: dict[str, Path] = {}
            for name, version in _LABEL_FOLDERS.items():
                if found := child(part, *name.format(split=part.name).split("/")):
                    labels.setdefault(version, found)
            if labels:
                parts[split] = images, labels
    return parts


def recognise(folder: Path) -> bool:
    return bool(_parts(folder))


def has_split(folder: Path) -> bool:
    return "train" in _parts(folder)


def read(folder: Path) -> Dataset:
    """DOTA's test labels are not public, so without any, val/ serves as the test split."""
    parts = _parts(folder)
    shared = [v for v in _LABEL_FOLDERS.values() if all(v in one for _, one in parts.values())]
    if not shared:
        held = "; ".join(f"{name} has {' and '.join(one)}" for name, (_, one) in parts.items())
        raise InputError(f"{folder}: {held}. Give every split labels of the same version.")
    folders = {name: (images, labels[shared[0]]) for name, (images, labels) in parts.items()}
    dataset = split_dataset("dota", folders, ".txt", read_labels)
    notes = dataset.notes
    if any(len(labels) > 1 for _, labels in parts.values()):
        notes += (f"Of several folders of labels, {shared[0]} was read.",)
    whole = {name: len(images) for name, images in dataset.splits.items()} == _OFFICIAL_SIZES
    dataset = tested_on_val(replace(dataset, whole=whole, notes=notes))
    # A user's own set in this layout must not overwrite DOTA's results.
    is_dota = {"small-vehicle", "large-vehicle", "harbor"} <= set(dataset.classes)
    return dataset if is_dota else replace(dataset, name=folder.resolve().name, whole=False)
