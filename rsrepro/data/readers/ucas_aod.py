"""UCAS-AOD (Zhu et al., 2015): CAR/ and PLANE/, each with images and their label files."""

import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.readers.folders import child
from rsrepro.data.readers.labels import Label, labelled_image, lines, numbers
from rsrepro.data.readers.pairing import left_out_notes, paired_images
from rsrepro.data.readers.problems import one_of_many
from rsrepro.errors import InputError

DESCRIPTION = "UCAS-AOD (CAR and PLANE)"
_CLASSES = ("car", "plane")
_TEST_SHARE = 0.3  # As in the usual split.
_USUAL_SIZES = {"train": 755, "val": 302, "test": 453}
# Its lists number the 1,000 planes on from the 510 cars.
_USUAL_NAMES = {
    f"P{n:04}": f"car/P{n:04}" if n <= 510 else f"plane/P{n - 510:04}" for n in range(1, 1511)
}


def read_labels(path: Path, name: str) -> LabelledImage:
    """Rows of the corners, an angle and a horizontal box. The last five follow from the corners."""
    labels = []
    for line, text in lines(path):
        with one_of_many:
            fields = text.split()
            if len(fields) not in (8, 13):
                raise InputError(
                    f"{path}, line {line}: {len(fields)} fields. Write 13 numbers, or only the "
                    "eight coordinates that they start with."
                )
            labels.append(Label(numbers(fields[:8], path, line), name, line))
    # The two folders number their images alike.
    return replace(labelled_image(path, labels), name=f"{name.upper()}/{path.stem}")


def recognise(folder: Path) -> bool:
    parts = [child(folder, name) for name in _CLASSES]
    return all(part and any(part.glob("*.[tT][xX][tT]")) for part in parts)


def has_split(_folder: Path) -> bool:
    return True


def read(folder: Path) -> Dataset:
    """The makers give no split. A whole set takes the usual one, if its lists are there."""
    images: dict[str, LabelledImage] = {}
    unlabelled = 0
    for name in _CLASSES:
        part = child(folder, name)
        paired, without = paired_images(part, part, ".txt", partial(read_labels, name=name))
        images |= {f"{name}/{stem}": image for stem, image in paired.items()}
        unlabelled += without
    notes = left_out_notes(images.values(), unlabelled)
    is_whole = images.keys() == set(_USUAL_NAMES.values())
    if is_whole and (lists := _usual_lists(folder)):
        splits = {split: [images[name] for name in names] for split, names in lists.items()}
        splits["train"] += splits["val"]
        notes.append("This is the usual split, which lets views of one place lie on both sides.")
        return Dataset("ucas_aod", splits, whole=True, notes=tuple(notes))

    # Each image's name decides its side, whatever else is present.
    splits = {"train": [], "test": []}
    for image in images.values():
        is_test = zlib.crc32(image.name.lower().encode()) % 1000 < 1000 * _TEST_SHARE
        splits["test" if is_test else "train"].append(image)
    notes.append(
        "UCAS-AOD has no official split: three images in ten, chosen by name, are for testing."
    )
    if is_whole:
        notes.append("For the usual split, put its three lists in ImageSets (docs/data.md).")
    return Dataset("ucas_aod", splits, notes=tuple(notes), repeats_places=True)


def _usual_lists(folder: Path) -> dict[str, list[str]]:
    """Our names for the images of each list. Empty if there are no lists."""
    place = child(folder, "ImageSets") or folder
    paths = {split: child(place, f"{split}.txt") for split in _USUAL_SIZES}
    if not any(paths.values()):
        return {}
    lists: dict[str, list[str]] = {}
    unused = dict(_USUAL_NAMES)
    for split, path in paths.items():
        lists[split] = []
        for line, text in lines(path) if path else []:
            with one_of_many:
                if (listed := Path(text).stem.upper()) not in unused:
                    raise InputError(
                        f"{path}, line {line}: {text[:80]!r} is listed twice, or is not one of "
                        "P0001 to P1510. Restore the usual split's list."
                    )
                lists[split].append(unused.pop(listed))
        if len(lists[split]) != _USUAL_SIZES[split]:
            with one_of_many:
                raise InputError(
                    f"{place / split}.txt names {len(lists[split])} images, and the usual split's "
                    f"names {_USUAL_SIZES[split]}. Restore it, or remove all three lists."
                )
    return {split: sorted(names) for split, names in lists.items()}
