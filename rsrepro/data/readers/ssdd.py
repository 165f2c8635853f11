"""RBox-SSDD (Zhang et al., 2021): Pascal VOC folders whose objects hold <rotated_bndbox>."""

from dataclasses import replace
from pathlib import Path

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.readers.common import Label, child, labelled_image, listed_dataset
from rsrepro.data.readers.xml_tree import Tag, read_xml

ROOT_TAG = "annotation"
_OFFICIAL_SIZES = (928, 232)


def parse(root: Tag) -> LabelledImage:
    """The files give both corners and an angle, which disagree slightly. We take the corners."""
    labels = []
    for tag in root.all("object"):
        box = tag.one("rotated_bndbox")
        corners = [box.number(f"{axis}{corner}") for corner in "1234" for axis in "xy"]
        labels.append(Label(corners, tag.word("name"), tag.flag("difficult")))
    return labelled_image(root.path.stem, labels)


def read(folder: Path) -> Dataset | None:
    images, labels = child(folder, "JPEGImages"), child(folder, "Annotations")
    if not (images and labels):
        return None
    lists = child(folder, "ImageSets", "Main")
    dataset = listed_dataset("ssdd", images, labels, lists, lambda p: parse(read_xml(p, ROOT_TAG)))
    sizes = tuple(len(dataset.splits.get(split, [])) for split in ("train", "test"))
    whole = sizes == _OFFICIAL_SIZES and dataset.classes == ("ship",)
    # A user's own set in this layout must not overwrite SSDD's results.
    own_name = folder.resolve().name
    return replace(dataset, name="ssdd" if whole else own_name, whole=whole)
