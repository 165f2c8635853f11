"""Pascal VOC, RSOD and NWPU VHR-10, and the split of a set that has none."""

import shutil
from collections import Counter

import pytest
from helpers import write_ssdd
from PIL import Image

from rsrepro.data.readers.layouts import read_dataset, read_truth
from rsrepro.data.splits import for_validation, training_part, with_test_split
from rsrepro.errors import InputError
from rsrepro.papers.sk_yolov3 import SK_YOLOV3

BOX = [[3, 4], [13, 4], [13, 9], [3, 9]]
XML = """<annotation verified="yes"><folder>x</folder><path>C:\\x.png</path>
<object><name>{}</name><pose>Unspecified</pose><difficult>0</difficult>
<bndbox><xmin>3</xmin><ymin>4</ymin><xmax>13</xmax><ymax>9</ymax></bndbox>
<part><name>wing</name><bndbox><xmin>5</xmin></bndbox></part></object></annotation>"""


def write_voc(images, labels, count=10, name="Oil Tank", shade=0):
    for folder in (images, labels):
        folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        Image.new("RGB", (20, 20), (index, shade, 0)).save(images / f"{index}.png")
        (labels / f"{index}.xml").write_text(XML.format(name))


@pytest.fixture
def nwpu(tmp_path):
    for index, part in enumerate(("positive image set", "negative image set", "ground truth")):
        (tmp_path / part).mkdir()
        for name in (1, 2, 3) if index < 2 else ():
            Image.new("RGB", (20, 20), (name, index, 0)).save(tmp_path / part / f"00{name}.bmp")
    rows = [
        "(3,4),(13,9),10\n(1,1),(5,5),5",
        "\ufeff(  3,  4), ( 13,  9),10 \r\n\r\n",
        "(3,4),(13,9),5",
    ]
    for name, text in enumerate(rows, start=1):
        (tmp_path / f"ground truth/00{name}.txt").write_text(text, "utf-8", newline="")
    return tmp_path


def every_image(dataset):
    return sorted(dataset.splits["train"] + dataset.splits["test"], key=lambda image: image.name)


@pytest.mark.parametrize(
    "folders", [("", ""), ("JPEGImages", "Annotations"), ("images", "images"), ("", "labels")]
)
def test_voc_as_labelimg_saves_it(tmp_path, folders):
    write_voc(*(tmp_path / "mine" / name for name in folders))
    dataset = read_dataset(tmp_path / "mine")
    assert dataset.name == "mine" and dataset.classes == ("oil tank",)
    assert [i.corners.tolist() for i in training_part(dataset).split("train")] == [[BOX]] * 10
    assert read_truth(tmp_path / "mine" / folders[1]).split("all")[0].corners.tolist() == [BOX]
    assert [len(part) for part in with_test_split(dataset).splits.values()] == [8, 2]


def test_an_accent_makes_one_class_however_it_is_composed(tmp_path):
    write_voc(tmp_path, tmp_path, count=2, name="D\u00e9p\u00f4t")
    write_voc(tmp_path, tmp_path, count=1, name="de\u0301po\u0302t")
    assert read_dataset(tmp_path).classes == ("d\u00e9p\u00f4t",)


def test_vocs_val_is_tested_on_and_its_lists_by_class_are_passed_over(tmp_path):
    write_voc(tmp_path / "JPEGImages", tmp_path / "Annotations", count=3)
    (tmp_path / "ImageSets/Main").mkdir(parents=True)
    for name, text in {"train": "0\n1", "val": "2", "trainval": "0\n1\n2", "a_val": "2 -1"}.items():
        (tmp_path / f"ImageSets/Main/{name}.txt").write_text(text)
    splits = read_dataset(tmp_path).splits
    assert [[image.name for image in splits[s]] for s in ("train", "test")] == [["0", "1"], ["2"]]


def test_ssdds_download_is_not_taken_for_a_voc_set(tmp_path):
    write_ssdd(tmp_path / "RBox_SSDD/voc_style")
    write_voc(*(tmp_path / "BBox_SSDD/voc_style" / name for name in ("JPEGImages", "Annotations")))
    assert read_dataset(tmp_path).classes == ("ship",)
    assert read_dataset(tmp_path / "BBox_SSDD").classes == ("oil tank",)


def test_rsod_is_split_by_class_and_keeps_copies_together(tmp_path):
    for shade, name in enumerate(("aircraft", "oiltank", "overpass", "playground")):
        images, labels = tmp_path / name / "JPEGImages", tmp_path / name / "Annotation/xml"
        write_voc(images, labels, name=name, shade=shade)
        for path in [*images.iterdir(), *labels.iterdir()]:
            shutil.copy(path, path.with_stem(f"copy {path.stem}"))
    dataset = read_dataset(tmp_path)
    train, test = ({image.digest for image in dataset.split(s)} for s in ("train", "test"))
    assert set(Counter(image.classes for image in dataset.split("test")).values()) == {4}
    assert not train & test and len({image.name for image in every_image(dataset)}) == 80
    assert for_validation(dataset).split("test")


def test_nwpu_as_users_save_it_and_its_four_classes(nwpu):
    dataset = read_dataset(nwpu)
    assert (
        dataset.classes == read_truth(nwpu / "ground truth").classes == ("tennis-court", "vehicle")
    )
    images = every_image(SK_YOLOV3.narrow(dataset))
    assert [image.name for image in images] == ["001", "002", *(f"negative/00{n}" for n in "123")]
    assert [image.corners.tolist() for image in images] == [[BOX], [BOX], [], [], []]


@pytest.mark.parametrize(
    "row", ["(3,4),(13,9)", "(3,4),(13,9),11", "(3,4),(nan,9),1", "3 4 13 9 1"]
)
def test_a_malformed_nwpu_row_is_an_error(nwpu, row):
    (nwpu / "ground truth/002.txt").write_text(f"(3,4),(13,9),1\n{row}")
    with pytest.raises(InputError, match=r"002\.txt, line 2"):
        read_dataset(nwpu)


def test_real_rsod_and_nwpu(real_data):
    rsod, nwpu = (read_dataset(real_data, [name]) for name in ("rsod", "nwpu_vhr10"))
    images = every_image(rsod)
    assert rsod.whole and sum(len(image.classes) + len(image.skipped) for image in images) == 7400
    assert len({image.digest for image in images}) == 936 - 64
    assert len(every_image(SK_YOLOV3.narrow(nwpu))) == 240
