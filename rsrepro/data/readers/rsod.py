"""RSOD (Long et al., 2017): a folder for each class, with JPEGImages and Annotation/xml."""

from dataclasses import replace
from pathlib import Path

from rsrepro.data.dataset import Dataset
from rsrepro.data.readers import voc
from rsrepro.data.readers.folders import child
from rsrepro.data.readers.pairing import left_out_notes, paired_images
from rsrepro.data.splits import with_test_split

DESCRIPTION = "RSOD (aircraft, oiltank, overpass and playground)"
_CLASSES = ("aircraft", "oiltank", "overpass", "playground")
_LABELLED_IMAGES = 936


def recognise(folder: Path) -> bool:
    """Each class is a download of its own. One alone is read as a VOC set."""
    return sum(bool(child(folder, name, "JPEGImages")) for name in _CLASSES) > 1


def has_split(_folder: Path) -> bool:
    return True


def read(folder: Path) -> Dataset:
    images, unlabelled = [], 0
    for name in _CLASSES:
        part = child(folder, name)
        parts = voc.folders(part) if part else (None, None)
        paired, without = paired_images(*parts, ".xml", voc.read_labels)
        # The makers' files start with their class. Others' may share a name across folders.
        images += [
            image if stem.lower().startswith(name) else replace(image, name=f"{name}/{stem}")
            for stem, image in paired.items()
        ]
        unlabelled += without
    notes, whole = left_out_notes(images, unlabelled), len(images) == _LABELLED_IMAGES
    return with_test_split(Dataset("rsod", {"all": images}, whole, notes=tuple(notes)))
