"""Pascal VOC (Everingham et al., 2010), as its makers lay it out or as labelImg saves it."""

from dataclasses import replace
from pathlib import Path

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.images import IMAGE_SUFFIXES
from rsrepro.data.readers.common import (
    child,
    entries,
    files_by_stem,
    horizontal,
    labelled_image,
    listed_dataset,
)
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
        edges = map(tag.one("bndbox").number, ("xmin", "ymin", "xmax", "ymax"))
        labels.append(horizontal(list(edges), tag.word("name"), tag.flag("difficult")))
    return labelled_image(root.path.stem, labels)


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


def recognise(folder: Path) -> bool:
    images, labels = folders(folder)
    files = files_by_stem(images and labels, [".xml"]).values()
    return any(b"<bndbox" in path.read_bytes().lower() for path in files)


def has_split(_folder: Path) -> bool:
    return True  # A table makes one.


def read(folder: Path) -> Dataset:
    """Without a list of test images, the validation list serves as one."""
    lists = child(folder, "ImageSets", "Main")
    dataset = listed_dataset(folder.resolve().name, *folders(folder), lists, read_labels, _LISTS)
    splits = dataset.splits
    if "val" not in splits or "test" in splits:
        return dataset
    tested = set(splits["val"])
    train = [image for image in splits.get("train", []) if image not in tested]
    return replace(dataset, splits=splits | {"train": train, "test": splits["val"]})
