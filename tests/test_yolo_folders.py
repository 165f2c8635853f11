import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from rsrepro.boxes.corners import bounds
from rsrepro.data.images import image_extent, read_image
from rsrepro.data.readers.layouts import read_dataset
from rsrepro.data.splits import with_test_split
from rsrepro.errors import InputError

ROWS = "1 0.25 0.5 0.1 0.2\n0 0.5 0.1 0.6 0.5 0.5 0.9 0.4 0.5\n"
ULTRALYTICS = "images/{split}", "labels/{split}"
NAMES = "names:\n  0: Plane\n  1: no\n"


def write_yolo(root, images, labels, description=None, splits=("train", "val"), rows=ROWS):
    """Each split has an image of 200 × 100 px with two objects, and one with no label file."""
    for shade, split in enumerate(splits):
        folders = [root / part.format(split=split) for part in (images, labels)]
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(folders[0] / "a.b.png", np.full((100, 200, 3), shade, np.uint8))
        cv2.imwrite(folders[0] / "empty.png", np.full((9, 9, 3), shade, np.uint8))
        (folders[1] / "a.b.txt").write_bytes(rows.encode())
    if description:
        (root / "data.yaml").write_bytes(description.encode())
    return root


def assert_as_written(image, classes=("no", "plane")):
    assert image.classes == classes
    assert np.allclose(bounds(image.corners), [[40, 40, 60, 60], [80, 10, 120, 90]])
    assert np.allclose(image.corners[1], [[100, 10], [120, 50], [100, 90], [80, 50]])


@pytest.mark.parametrize(
    ("folders", "description", "splits"),
    [
        (ULTRALYTICS, f"path: ../datasets/x\ntrain: images/train\nval: images/val\n{NAMES}", None),
        (ULTRALYTICS, f"train: C:\\x\\images\\train\nval: [/y/images/val]\ntest:\n{NAMES}", None),
        (ULTRALYTICS, "nc: 2\r" + NAMES.replace("\n", "\r"), None),
        (ULTRALYTICS, "\ufeff" + NAMES.replace("\n", "\r\n"), None),
        (
            ("{split}/images", "{split}/labels"),
            "train: ../train/images\nval: ../valid/images\ntest: ../test\nnames: [plane, no]",
            ("train", "valid"),
        ),
        (("Images/{split}", "Labels/{split}"), NAMES, ("Train", "Val")),
    ],
)
def test_described_sets_wherever_they_were_made(tmp_path, folders, description, splits):
    write_yolo(tmp_path / "wrapper/mine", *folders, description, splits or ("train", "val"))
    dataset = read_dataset(tmp_path)
    assert dataset.name == "mine" and dataset.split("test") is dataset.split("val")
    for shade, split in enumerate(["train", "test"]):
        labelled, background = dataset.split(split)
        assert_as_written(labelled)
        assert labelled.name == "a.b" and labelled.pixels().max() == shade
        assert not background.classes


@pytest.mark.parametrize("folders", [("images", "labels"), (".", ".")])
def test_without_a_description_names_come_from_a_list_or_stay_numbers(tmp_path, folders):
    rows = "\ufeff" + ROWS.replace(" ", "\t").replace("\n", " \r\n\r\n").replace("0.25", "2.5e-1")
    write_yolo(tmp_path, *folders, splits=["all"], rows=rows)
    assert_as_written(read_dataset(tmp_path).split("all")[0], ("1", "0"))
    (tmp_path / folders[1] / "classes.txt").write_text("plane\nno\n")
    assert_as_written(read_dataset(tmp_path).split("all")[0])


def test_lists_of_images_withheld_test_labels_and_a_val_that_is_the_train(tmp_path):
    write_yolo(tmp_path, *ULTRALYTICS, splits=("train", "val", "test"))
    shutil.rmtree(tmp_path / "labels/test")
    (tmp_path / "some.txt").write_text("./images/train/a.b.png\n/far/images/val/empty.png\n")
    paths = "train: some.txt\nval: images/val\ntest: images/test\n"
    (tmp_path / "data.yaml").write_text(paths + NAMES)
    dataset = read_dataset(tmp_path)
    (trained,) = dataset.split("train")  # Its second image is among the tests.
    assert_as_written(trained)
    assert dataset.split("test") is dataset.split("val")
    (tmp_path / "data.yaml").write_text("train: images/train\nval: images/train\n" + NAMES)
    assert "no official split" in with_test_split(read_dataset(tmp_path)).notes[-1]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("labels/val/a.b.txt", "\n0 50 50 20 20", r"a\.b\.txt, line 2: these look like pixels"),
        ("labels/val/a.b.txt", "2 .5 .5 .1 .1", "line 1: no class has the number 2"),
        ("labels/val/a.b.txt", "0 .5 .5 .1 .1 0.9", "line 1: 6 fields"),
        ("labels/val/a.b.txt", "0 0,5 0,5 0,1 0,1", "line 1: '0,5' is not a number"),
        ("labels/val/gone.txt", ROWS, r"gone\.txt: the data set has no image"),
        ("images/val/a.b.png", "text", r"a\.b\.png: not a readable image"),
        ("data.yaml", f"train: images/other\n{NAMES}", "`train` are not there"),
        ("data.yaml", "names: [a\nval: ]]", r"data\.yaml, line 2: unreadable YAML"),
        ("data.yaml", "names: " + "[" * 5000, "unreadable YAML"),
        ("data.yaml", "names: !!python/object/apply:os.getcwd [[a]]", "give `names` as a list"),
    ],
    ids=range(10),
)
def test_what_is_wrong_is_named(tmp_path, file, content, message):
    (write_yolo(tmp_path, *ULTRALYTICS, NAMES) / file).write_text(content)
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path)


def test_a_misplaced_label_folder_is_not_taken_for_background(tmp_path):
    write_yolo(tmp_path, "images/{split}", "annotations/{split}", NAMES)
    with pytest.raises(InputError, match="no image here has a label file"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_shares_are_of_the_image_as_a_camera_turned_it(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[0x0112] = 6
    Image.new("RGB", (30, 20)).save(path, exif=exif)
    assert image_extent(path) == read_image(path).shape[1::-1] == (20, 30)
