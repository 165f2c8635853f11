import json
import os
import shutil
import struct
import zlib

import cv2
import numpy as np
import pytest
from helpers import rsrepro, square, ssdd_xml, write_ssdd

from rsrepro.data.check import check
from rsrepro.data.images import image_extent, read_image
from rsrepro.data.readers import dota, voc
from rsrepro.data.readers.labels import MAX_LABEL_BYTES
from rsrepro.errors import InputError


@pytest.fixture
def bars(tmp_path):
    return write_ssdd(tmp_path / "wrapper" / "bars")


def test_a_sound_set_is_counted_and_drawn(bars, tmp_path):
    (bars.parent / "README.txt").write_text("Thank you for downloading.")
    done = rsrepro("data", "check", bars.parent, "--json", "--sheet", tmp_path / "sheet.png")
    facts = json.loads(done.stdout)
    expected = {"layout": "ssdd", "images": 12, "objects": 24, "classes": {"ship": 24}}
    assert done.returncode == 0 and facts | expected == facts
    assert (facts["duplicates"], facts["problems"], facts["whole"]) == (0, [], False)
    assert facts["lengths"]["ship"][1] == pytest.approx(26, abs=1)
    assert facts["aspects"]["ship"][1] == pytest.approx(26 / 12, abs=0.2)
    assert (read_image(tmp_path / "sheet.png") == (230, 159, 0)).all(axis=2).any()
    with pytest.raises(InputError, match="one of the set's images"):
        check(bars).draw(bars / "JPEGImages/000003.jpg")


def test_what_can_be_lived_with_is_listed_and_all_on_disk_is_counted(bars):
    images, labels = bars / "JPEGImages", bars / "Annotations"
    shutil.copy(images / "000011.jpg", images / "000000.jpg")
    (labels / "000001.xml").write_text(ssdd_xml([square(5, 5, 0), square(500, 5)]))
    (labels / "000002.xml").unlink()
    for stem, content in [("spare", ssdd_xml([square(5, 5)])), ("spoilt", "<annotation>")]:
        shutil.copy(images / "000005.jpg", images / f"{stem}.jpg")
        (labels / f"{stem}.xml").write_text(content)
    facts = check(bars).facts
    assert facts["usable"] and (facts["images"], facts["objects"]) == (12, 23)
    assert (facts["duplicates"], facts["copies_across_split"]) == (2, 1)
    for problem, part in zip(
        facts["problems"],
        [
            "000002.jpg: it has no label file",
            "spoilt.xml, line 1: unreadable XML",
            "000001.xml, line 2: a box of zero area",
            "000001.xml, line 16: the box lies wholly outside",
            "000000.jpg is a copy of the test image 000011",
        ],
        strict=True,
    ):
        assert part in problem


def test_every_error_is_found_in_one_pass(bars):
    images, labels = bars / "JPEGImages", bars / "Annotations"
    (labels / "000001.xml").write_text(ssdd_xml([square(np.nan, 5), square(5, 5), square(5, 1e20)]))
    (labels / "000002.xml").write_text("<annotation>\n<object>")
    (images / "000003.jpg").write_bytes((images / "000003.jpg").read_bytes()[:900])
    (images / "000004.jpg").rename(images / "other.jpg")
    done = rsrepro("data", "check", bars, "--json")
    problems = json.loads(done.stdout)["problems"]
    parts = ["train.txt, line 5", "000004.xml: the data set has no image", "000001.xml, line 6"]
    parts += ["000001.xml, line 35", "000002.xml, line 2", "000003.jpg: not a readable"]
    assert all(part in problem for part, problem in zip(parts, problems, strict=True))
    assert done.returncode == 1 and done.stderr == f"error: {problems[0]} Other errors: 5.\n"


def test_a_folder_of_labels_is_checked_row_by_row_and_names_cannot_move_the_cursor(tmp_path):
    (tmp_path / "a.txt").write_text("1 2\n0 0 9 0 9 9 0 9 \x1b[2Jship 0\n0 0 9 0 9 9 0 x ship\n")
    done = rsrepro("data", "check", tmp_path)
    assert "a.txt, line 1" in done.stdout and "a.txt, line 3" in done.stdout
    assert "\\x1b[2jship" in done.stdout and "\x1b" not in done.stdout


def test_voc_with_a_folder_for_each_split(tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>7</xmax><ymax>8</ymax></bndbox>"
    for shade, (split, encoding) in enumerate([("train", "utf-8"), ("valid", "utf-16")]):
        (tmp_path / split).mkdir()
        cv2.imwrite(tmp_path / split / "a.png", np.full((9, 9, 3), shade, np.uint8))
        text = f"<annotation><object><name>car</name>{box}</object></annotation>"
        (tmp_path / split / "a.xml").write_text(text, encoding)
    facts = check(tmp_path).facts
    assert (facts["layout"], facts["objects"]) == ("voc", 2)
    assert facts["splits"] == {"train": 1, "val": 1, "test": 1}


def png_claiming(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(bytes(99)))


def test_input_past_a_limit_is_refused(tmp_path):
    path = tmp_path / "a"
    with path.open("wb") as file:
        file.truncate(MAX_LABEL_BYTES + 1)
    for read in (dota.read_labels, voc.read_labels):
        with pytest.raises(InputError, match="over the limit of 16 MB"):
            read(path)
    path.write_text("<annotation>\n" + "<a>" * 100_000)
    with pytest.raises(InputError, match="line 2: tags are nested over 64 deep"):
        voc.read_labels(path)
    path.write_bytes(png_claiming(40_000, 40_000))
    with pytest.raises(InputError, match=r"over 2\^30 pixels"):
        read_image(path)
    path.write_bytes(cv2.imencode(".bmp", np.zeros((9, 9), np.uint8))[1])
    os.truncate(path, 2**32 + 1)
    with pytest.raises(InputError, match="or 4 GB"):
        read_image(path)


def test_a_scene_past_pillows_default_limit_is_read(tmp_path):
    pixels, path = np.zeros((9000, 20_000), np.uint8), tmp_path / "scene.png"
    pixels[-1, -1] = 255
    cv2.imwrite(path, pixels, [cv2.IMWRITE_PNG_BILEVEL, 1])
    assert image_extent(path) == (20_000, 9000) and read_image(path)[-1, -1].tolist() == [255] * 3


@pytest.mark.parametrize(
    ("name", "images", "objects", "whole"),
    [
        ("ssdd", 1160, 2587, True),
        ("rsod", 936, 7400, True),
        ("nwpu_vhr10", 240, 2334, False),
        ("ucas_aod", 95, 826, False),
        ("dota", 127, 6171, False),
    ],
)
def test_real_sets_are_counted_whole(real_data, name, images, objects, whole):
    facts = check(real_data / name).facts
    counted = [facts[key] for key in ("layout", "images", "objects", "whole", "usable")]
    assert counted == [name, images, objects, whole, True]
