"""Pascal VOC (Everingham et al., 2010), as its makers lay it out or as labelImg saves it."""

from pathlib import Path

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.images import IMAGE_SUFFIXES
from rsrepro.data.readers.folders import SPLIT_FOLDERS, child, entries, start_of
from rsrepro.data.readers.labels import horizontal, labelled_image
from rsrepro.data.readers.pairing import listed_dataset, split_dataset, tested_on_val
from rsrepro.data.readers.problems import one_of_many
from rsrepro.data.readers.xml_tree import Tag, read_xml

DESCRIPTION = "Pascal VOC (images, with XML files beside them or in Annotations)"
ROOT_TAG = "annotation"
_IMAGE_FOLDERS = ("JPEGImages", "images")
_LABEL_FOLDERS = ("Annotations", "Annotation/xml", "Annotation", "labels", "xml", "xmls")
# Its makers also keep a list for each class, of another form.
_LISTS = ("train", "val", "trainval", "test")


def parse(root: Tag) -> LabelledImage:
    labels = []
    for tag in root.all("object"):
        with one_of_many:
            edges = map(tag.one("bndbox").number, ("xmin", "ymin", "xmax", "ymax"))
            labels.append(
                horizontal(list(edges), tag.word("name"), tag.line, tag.flag("difficult"))
            )
    return labelled_image(root.path, labels)


def read_labels(path: Path) -> LabelledImage:
    return parse(read_xml(path, ROOT_TAG))


def folders(root: Path) -> tuple[Path | None, Path | None]:
    """Those of the images and of the labels, which may be one."""

    def first_with(suffixes: tuple[str, ...], names: tuple[str, ...]) -> Path | None:
        for folder in [*(child(root, *name.split("/")) for name in names), root]:
            paths = entries(folder) if folder and folder.is_dir() else []
            if any(path.suffix.lower() in suffixes for path in paths):
                return folder
        return None

    labels = first_with((".xml",), _LABEL_FOLDERS + _IMAGE_FOLDERS)
    return first_with(IMAGE_SUFFIXES, _IMAGE_FOLDERS), labels


def _is_one_set(folder: Path) -> bool:
    images, labels = folders(folder)
    files = entries(labels) if images and labels else []
    return any(b"<bndbox" in start_of(path) for path in files if path.suffix.lower() == ".xml")


def _split_folders(folder: Path) -> dict[str, Path]:
    """As labelling services export a set: each split is a set in a folder of its own."""
    named = ((split, child(folder, name)) for name, split in SPLIT_FOLDERS.items())
    parts = {split: part for split, part in named if part and part.is_dir() and _is_one_set(part)}
    return parts if "train" in parts else {}


def recognise(folder: Path) -> bool:
    return _is_one_set(folder) or bool(_split_folders(folder))


def has_split(_folder: Path) -> bool:
    return True  # A table makes one.


def read(folder: Path) -> Dataset:
    name, lists = folder.resolve().name, child(folder, "ImageSets", "Main")
    if _is_one_set(folder):
        return tested_on_val(listed_dataset(name, *folders(folder), lists, read_labels, _LISTS))
    parts = {split: folders(part) for split, part in _split_folders(folder).items()}
    return tested_on_val(split_dataset(name, parts, ".xml", read_labels))
