"""UCAS-AOD (Zhu et al., 2015): CAR/ and PLANE/, each with images and their label files."""

import zlib
from functools import partial
from pathlib import Path

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.readers.common import (
    Label,
    child,
    labelled_image,
    left_out_notes,
    lines,
    numbers,
    paired_images,
)
from rsrepro.errors import InputError

DESCRIPTION = "UCAS-AOD (CAR and PLANE)"
_CLASSES = ("car", "plane")
_TEST_SHARE = 0.3  # As in the usual split.


def read_labels(path: Path, name: str) -> LabelledImage:
    """Rows of the corners, an angle and a horizontal box. The last five follow from the corners."""
    labels = []
    for line, text in lines(path):
        fields = text.split()
        if len(fields) not in (8, 13):
            raise InputError(
                f"{path}, line {line}: {len(fields)} fields. Write 13 numbers, or only the eight "
                "coordinates that they start with."
            )
        labels.append(Label(numbers(fields[:8], path, line), name, False))
    # The two folders number their images alike.
    return labelled_image(f"{name.upper()}/{path.stem}", labels)


def recognise(folder: Path) -> bool:
    parts = [child(folder, name) for name in _CLASSES]
    return all(part and any(part.glob("*.[tT][xX][tT]")) for part in parts)


def has_split(_folder: Path) -> bool:
    return True


def read(folder: Path) -> Dataset:
    """The makers give no split. Each image's name decides its side, whatever else is present."""
    images: list[LabelledImage] = []
    unlabelled = 0
    for name in _CLASSES:
        part = child(folder, name)
        paired, without = paired_images(part, part, ".txt", partial(read_labels, name=name))
        images += paired.values()
        unlabelled += without
    splits: dict[str, list[LabelledImage]] = {"train": [], "test": []}
    for image in images:
        is_test = zlib.crc32(image.name.lower().encode()) % 1000 < 1000 * _TEST_SHARE
        splits["test" if is_test else "train"].append(image)
    note = "UCAS-AOD has no official split: three images in ten, chosen by name, are for testing."
    return Dataset("ucas_aod", splits, notes=(*left_out_notes(images, unlabelled), note))
