"""HRSC2016 (Liu et al., 2017), read as one class, which is how VR-CenterNet scores it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rsrepro.boxes.corners import to_corners
from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.readers.folders import child
from rsrepro.data.readers.labels import Label, labelled_image
from rsrepro.data.readers.pairing import listed_dataset
from rsrepro.data.readers.problems import one_of_many
from rsrepro.data.readers.xml_tree import Tag, read_xml

DESCRIPTION = "HRSC2016 (FullDataSet/AllImages, FullDataSet/Annotations and ImageSets)"
ROOT_TAG = "HRSC_Image"
_OFFICIAL_SIZES = [(617, 444), (626, 444)]  # Two editions are in circulation.


def parse(root: Tag) -> LabelledImage:
    labels = []
    for ships in root.all("HRSC_Objects"):
        for tag in ships.all("HRSC_Object"):
            with one_of_many:
                rectangle = [tag.number(f"mbox_{part}") for part in ("cx", "cy", "w", "h", "ang")]
                corners = to_corners(np.array([rectangle])).ravel().tolist()
                labels.append(Label(corners, "ship", tag.line, tag.flag("difficult")))
    return labelled_image(root.path, labels)


def recognise(folder: Path) -> bool:
    return child(folder, "FullDataSet", "Annotations") is not None


def has_split(folder: Path) -> bool:
    return child(folder, "ImageSets") is not None


def read(folder: Path) -> Dataset:
    dataset = listed_dataset(
        "hrsc2016",
        child(folder, "FullDataSet", "AllImages"),
        child(folder, "FullDataSet", "Annotations"),
        child(folder, "ImageSets"),
        lambda path: parse(read_xml(path, ROOT_TAG)),
    )
    splits = dataset.splits
    if "trainval" not in splits and "train" in splits and "val" in splits:
        by_name = {image.name: image for image in splits["train"] + splits["val"]}
        splits = splits | {"train": [by_name[name] for name in sorted(by_name)]}
    sizes = tuple(len(splits.get(split, [])) for split in ("train", "test"))
    return replace(dataset, splits=splits, whole=sizes in _OFFICIAL_SIZES)
