"""RBox-SSDD (Zhang et al., 2021): Pascal VOC folders whose objects hold <rotated_bndbox>."""

from dataclasses import replace
from pathlib import Path

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.readers.folders import child, files_by_stem, start_of
from rsrepro.data.readers.labels import Label, labelled_image
from rsrepro.data.readers.pairing import listed_dataset
from rsrepro.data.readers.problems import one_of_many
from rsrepro.data.readers.voc import ROOT_TAG
from rsrepro.data.readers.xml_tree import Tag, read_xml

DESCRIPTION = "RBox-SSDD (JPEGImages, Annotations with <rotated_bndbox>, and ImageSets/Main)"
# Its download repeats the images with horizontal boxes. Those are read only if they are named.
OTHER_LABELS = ("bbox_ssdd", "pseg_ssdd")
_OFFICIAL_SIZES = (928, 232)
# Its small training ships lie on average 0.6 px right of and 1.2 px below their boxes, as if the
# corners were pixel indices rounded down. Flips would turn that into noise and a bias.
_LABEL_OFFSET = 1.0


def parse(root: Tag) -> LabelledImage:
    """The files give both corners and an angle, which disagree slightly. We take the corners."""
    labels = []
    for tag in root.all("object"):
        with one_of_many:
            box = tag.one("rotated_bndbox")
            corners = [box.number(f"{axis}{corner}") for corner in "1234" for axis in "xy"]
            labels.append(Label(corners, tag.word("name"), tag.line, tag.flag("difficult")))
    return labelled_image(root.path, labels)


def recognise(folder: Path) -> bool:
    """SSDD's download also holds horizontal and segmented labels, in folders laid out alike."""
    if not child(folder, "JPEGImages"):
        return False
    labels = files_by_stem(child(folder, "Annotations"), [".xml"]).values()
    return any(b"rotated_bndbox" in start_of(path) for path in labels)


def has_split(folder: Path) -> bool:
    return child(folder, "ImageSets", "Main") is not None


def read(folder: Path) -> Dataset:
    dataset = listed_dataset(
        "ssdd",
        child(folder, "JPEGImages"),
        child(folder, "Annotations"),
        child(folder, "ImageSets", "Main"),
        lambda path: parse(read_xml(path, ROOT_TAG)),
    )
    sizes = tuple(len(dataset.splits.get(split, [])) for split in ("train", "test"))
    if sizes == _OFFICIAL_SIZES and dataset.classes == ("ship",):
        return replace(dataset, whole=True, label_offset=_LABEL_OFFSET)
    # A user's own set in this layout must not overwrite SSDD's results.
    return replace(dataset, name=folder.resolve().name)
