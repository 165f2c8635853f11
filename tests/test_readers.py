import re
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from helpers import image_of, shapely_iou, square, ssdd_xml, write_ssdd
from PIL import Image

from rsrepro.data.dataset import Dataset
from rsrepro.data.generated.airport import airport_dataset
from rsrepro.data.images import read_image
from rsrepro.data.places import repeats
from rsrepro.data.readers import dota
from rsrepro.data.readers.layouts import read_dataset, read_truth
from rsrepro.data.splits import for_validation, training_part, without_leaks
from rsrepro.errors import InputError

SHIP = """<HRSC_Object><Class_ID>100000013</Class_ID><difficult>
</difficult><mbox_cx>20</mbox_cx><mbox_cy>30</mbox_cy><mbox_w>10</mbox_w><mbox_h>5</mbox_h>
<mbox_ang>0.6435011088</mbox_ang></HRSC_Object>"""


def write_hrsc(folder, lists):
    for part in ("FullDataSet/AllImages", "FullDataSet/Annotations", "ImageSets"):
        (folder / part).mkdir(parents=True)
    for name, ships in enumerate([SHIP, "\n  ", SHIP * 2, SHIP], start=1):
        Image.new("RGB", (50, 60), (name, 0, 0)).save(folder / f"FullDataSet/AllImages/{name}.bmp")
        xml = f"<HRSC_Image><Img_Des>\n</Img_Des><HRSC_Objects>{ships}</HRSC_Objects></HRSC_Image>"
        (folder / f"FullDataSet/Annotations/{name}.xml").write_text(xml)
    for split, names in lists.items():
        (folder / f"ImageSets/{split}.txt").write_text("\n".join(names))
    return folder


@pytest.fixture
def ships(tmp_path):
    return write_ssdd(tmp_path / "my ships 船")


@pytest.mark.parametrize(
    "lists",
    [{"trainval": "12", "train": "1", "val": "2"}, {"train": "1", "val": "2"}, {"train": "12"}],
)
def test_hrsc2016_in_each_edition(tmp_path, lists):
    dataset = read_dataset(write_hrsc(tmp_path, lists | {"test": "3"}))
    assert (dataset.name, dataset.classes, dataset.whole) == ("hrsc2016", ("ship",), False)
    assert [len(image.classes) for image in dataset.split("train")] == [1, 0]
    assert [image.name for image in dataset.split("test")] == ["3"]
    assert dataset.notes == ("Images left out because no split lists them: 1.",)
    # The angle is in radians, with cos 0.8 and sin 0.6: the half sides are (4, 3) and (−1.5, 2).
    expected = [[17.5, 25], [25.5, 31], [22.5, 35], [14.5, 29]]
    assert dataset.split("train")[0].corners[0] == pytest.approx(np.array(expected))


def test_a_set_reads_the_same_as_users_save_it(ships):
    clean = read_dataset(ships)
    assert clean.name == "my ships 船"
    expected = clean.fingerprint
    for index, path in enumerate(sorted(ships.glob("Annotations/*"))):
        text = re.sub(r">(\d+)<", r"> \g<1>.0e0 <", path.read_text()).replace("ship", " Ship")
        path.unlink()
        encoding = ["utf-8-sig", "utf-16"][index % 2]
        path.with_suffix(".XML").write_text(text, encoding, newline="\r\n")
    for path in ships.glob("ImageSets/Main/*"):
        names = [f"{name}.jpg \t" for name in path.read_text().split()]
        path.write_text("\n\n".join(reversed(names)), "utf-8-sig", newline="\r\n")
    for junk in ("Annotations/._000001.xml", "JPEGImages/._000001.jpg", "JPEGImages/.DS_Store"):
        (ships / junk).write_bytes(b"\0\5")
    (ships / "JPEGImages").rename(ships / "jpegimages")
    assert read_dataset(ships.parent).fingerprint == expected


def test_odd_boxes_and_unlabelled_images_are_accounted_for(ships):
    (ships / "Annotations/000000.xml").write_text(ssdd_xml([square(-5, -5), square(9, 9, 0)]))
    (ships / "Annotations/000001.xml").write_text("")
    (ships / "Annotations/000002.xml").unlink()
    dataset = read_dataset(ships)
    assert [len(image.classes) for image in dataset.split("train")] == [1, 0, 2, 2, 2, 2, 2]
    assert dataset.notes == (
        "Boxes of zero area skipped: 1.",
        "Images left out because they have no label file: 1.",
    )


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("Annotations/000001.xml", ssdd_xml([square(0, 0)])[:60], r"000001.xml, line \d"),
        ("Annotations/000001.xml", ssdd_xml([square(float("nan"), 0)]), "line 6: 'nan'"),
        ("Annotations/000001.xml", ssdd_xml([square(0, 0)[:3]]), "line 5: .* 0 <x4>"),
        ("Annotations/000001.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a/>', "line 1: .*entities"),
        ("Annotations/000001.xml", "<html/>", "line 1: the root tag"),
        ("Annotations/extra.xml", ssdd_xml([]), "extra.xml: .* no image"),
        ("ImageSets/Main/test.txt", "000009\nmissing", "test.txt, line 2: .*'missing'"),
    ],
)
def test_bad_labels_name_their_file_and_line(ships, file, content, message):
    (ships / file).write_text(content)
    with pytest.raises(InputError, match=message):
        read_dataset(ships)


def test_a_folder_of_several_sets_gives_each_target_its_own(tmp_path):
    write_ssdd(tmp_path / "SSDD/RBox_SSDD/voc_style")
    write_hrsc(tmp_path / "HRSC2016", {"train": "12", "test": "3"})
    assert read_dataset(tmp_path, ["hrsc2016", "ssdd"]).name == "hrsc2016"
    assert len(read_dataset(tmp_path, ["ssdd"]).split("train")) == 8
    with pytest.raises(InputError, match="several data sets"):
        read_dataset(tmp_path)


def test_sample_files_without_lists_are_passed_over(tmp_path):
    write_ssdd(tmp_path / "ships")
    (write_hrsc(tmp_path / "samples", {}) / "ImageSets").rmdir()
    assert read_dataset(tmp_path, ["hrsc2016", "ssdd"]).name == "ships"


def test_no_image_is_on_both_sides_of_a_split(tmp_path):
    ships = write_ssdd(tmp_path, train=40)
    for copy in range(20):
        shutil.copy(ships / f"JPEGImages/{copy + 21:06}.jpg", ships / f"JPEGImages/{copy:06}.jpg")
    dataset = without_leaks(read_dataset(ships))
    assert len(dataset.split("train")) == 39
    assert dataset.notes == ("Training images dropped because the test split holds a copy: 1.",)
    tuning = for_validation(dataset)
    parts = [tuning.split("train"), tuning.split("test"), dataset.split("test")]
    digests = [{image.digest for image in part} for part in parts]
    assert sum(map(len, digests)) == len(set.union(*digests))


def test_the_fingerprint_follows_labels_and_pixels(ships):
    seen = {read_dataset(ships).fingerprint}
    (ships / "Annotations/000001.xml").write_text(ssdd_xml([square(1, 1)]))
    seen.add(read_dataset(ships).fingerprint)
    Image.new("RGB", (80, 64)).save(ships / "JPEGImages/000011.jpg")
    assert len(seen | {read_dataset(ships).fingerprint}) == 3


@pytest.mark.parametrize(
    "text",
    [
        "imagesource:GoogleEarth\ngsd:null\n0 0 10 0 10 10 0 10 ship 0\n",
        "\ufeffimagesource:GF\r\n\r\n0\t0\t1e1\t0\t10.0\t10\t0\t10\tShip \r\n",
        "\ufeff0 0 10 0 10 10 0 10 ship",
    ],
)
def test_dota_labels_as_users_save_them(tmp_path, text):
    (tmp_path / "P1.txt").write_bytes(text.encode())
    image = dota.read_labels(tmp_path / "P1.txt")
    assert image.corners.tolist() == [square(0, 0)]
    assert (image.classes, image.difficult.tolist()) == (("ship",), [False])


@pytest.mark.parametrize(
    "row", ["0 0 1 0 1 1 0 ship 0", "0 0 1 0 1 1 0 inf ship", "0 0 1 0 1 1 0 1 1 ship", "0 0 1 0"]
)
def test_a_malformed_dota_row_is_an_error(tmp_path, row):
    (tmp_path / "P1.txt").write_text(f"gsd:1\n\n{row}")
    with pytest.raises(InputError, match=r"P1\.txt, line 3"):
        dota.read_labels(tmp_path / "P1.txt")


@pytest.mark.parametrize("kind", ["L", "P", "RGBA", "16-bit", "12-bit"])
def test_every_kind_of_image_reads_as_rgb(tmp_path, kind):
    grey, path = np.arange(256, dtype=np.uint8).reshape(16, 16), tmp_path / "图.png"
    if kind.endswith("bit"):
        deep = np.rint(grey / 255 * (2 ** int(kind[:2]) - 1)).astype(np.uint16)
        Image.fromarray(deep).save(path)
    else:
        Image.fromarray(grey).convert(kind).save(path)
    assert np.array_equal(read_image(path), np.dstack([grey] * 3))


def test_channels_are_in_rgb_order(tmp_path):
    Image.new("RGB", (2, 2), (200, 100, 0)).save(tmp_path / "a.bmp")
    assert read_image(tmp_path / "a.bmp")[0, 0].tolist() == [200, 100, 0]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_a_cut_off_image_is_an_error(rng, tmp_path, suffix, share):
    whole = cv2.imencode(suffix, rng.integers(0, 255, (64, 64, 3), np.uint8))[1]
    (tmp_path / f"a{suffix}").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=f"a{suffix}"):
        read_image(tmp_path / f"a{suffix}")


def test_real_ssdd(real_data):
    dataset = read_dataset(real_data, ["hrsc2016", "ssdd"])
    assert (dataset.name, dataset.whole) == ("ssdd", True)
    assert len(dataset.rectangles("train")) + len(dataset.rectangles("test")) == 2587
    # md5sum finds twelve training copies of ten test images.
    assert [len(without_leaks(dataset).split(name)) for name in ("train", "test")] == [916, 232]


def test_real_hrsc2016_labels_give_the_published_corners(real_data):
    folder = real_data / "formats/hrsc2016"
    published = pd.read_csv(folder / "trainval_boxes.csv", index_col="image")
    image = read_truth(folder / "FullDataSet/Annotations").split("all")[0]
    expected = published.loc[[int(image.name)]].to_numpy().reshape(-1, 4, 2)
    assert shapely_iou(image.corners, expected).min() > 0.98


def write_text_labels(images, labels, rows_by_stem):
    for folder in (images, labels):
        folder.mkdir(parents=True, exist_ok=True)
    for stem, rows in rows_by_stem.items():
        (images / f"{stem}.png").write_text(f"{images.parent.name} {images.name} {stem}")
        (labels / f"{stem}.txt").write_text(rows)


def test_ucas_aod_keeps_namesakes_apart_and_its_split_stable(tmp_path):
    row = "0\t0\t1e1\t0\t10\t10\t0\t10\t90\t0\t0\t10\t10\t\r\n"
    for part in (tmp_path / "CAR", tmp_path / "Plane"):
        write_text_labels(part, part, {f"P{index:04}": row for index in range(100)})
    dataset = read_dataset(tmp_path)
    tested = {image.name for image in dataset.split("test")}
    assert dataset.classes == ("car", "plane")
    assert len(tested | {image.name for image in dataset.split("train")}) == 200
    assert 45 < len(tested) < 75
    assert dataset.split("test")[0].corners.tolist() == [square(0, 0)]
    (tmp_path / "CAR/P0000.txt").unlink()
    assert {image.name for image in read_truth(tmp_path).split("test")} == tested - {"CAR/P0000"}
    (tmp_path / "CAR/P0001.txt").write_text(f"{row}1 2 3")
    with pytest.raises(InputError, match=r"P0001\.txt, line 2"):
        read_dataset(tmp_path)


def test_the_whole_of_ucas_aod_takes_the_usual_lists(tmp_path):
    for part, count in [(tmp_path / "CAR", 510), (tmp_path / "PLANE", 1000)]:
        stems = (f"P{index + 1:04}" for index in range(count))
        write_text_labels(part, part, dict.fromkeys(stems, "0 0 10 0 10 10 0 10"))
    unlisted = read_dataset(tmp_path)
    assert (unlisted.whole, unlisted.repeats_places) == (False, True)
    assert "three lists" in unlisted.notes[-1]

    (lists := tmp_path / "ImageSets").mkdir()
    names = [f"P{number:04}\r\n" for number in range(1510, 0, -1)]
    for split, rows in [("train", names[:755]), ("test", names[755:1208]), ("val", names[1208:])]:
        (lists / f"{split}.txt").write_text("".join(rows))
    dataset = read_dataset(tmp_path)
    tested = [image.name for image in dataset.split("test")]
    assert (dataset.whole, len(dataset.split("train")), len(tested)) == (True, 1057, 453)
    assert [tested[0], *tested[207:209], tested[-1]] == [
        "CAR/P0303", "CAR/P0510", "PLANE/P0001", "PLANE/P0245"
    ]  # fmt: skip
    assert len(for_validation(dataset).split("train")) == 755
    for rows, message in [(["P1510"], r"val\.txt, line 1"), (["P0001"], "names 1 images")]:
        (lists / "val.txt").write_text("".join(rows))
        with pytest.raises(InputError, match=message):
            read_dataset(tmp_path)


def test_another_view_of_a_test_images_place_is_not_trained_on():
    scenes = [image.pixels() for image in airport_dataset(8, 1).split("train")]
    turn = cv2.getRotationMatrix2D((300, 240), 45, 1.1)
    views = [cv2.warpAffine(scenes[0], turn, (500, 400)), np.rot90(scenes[1][60:, 150:]) // 2]
    views.append(scenes[0] + 1)
    others = [*scenes[2:], np.zeros((99, 99, 3), np.uint8), np.zeros((1, 1, 3), np.uint8)]
    for pixels in scenes:  # A logo is no sign of one place.
        cv2.putText(pixels, "Imagery 2015", (20, 420), cv2.FONT_HERSHEY_DUPLEX, 1.5, (255,) * 3, 2)

    def named(prefix, arrays):
        return [image_of([], f"{prefix}{i}", source=x.copy) for i, x in enumerate(arrays)]

    splits = {"train": named("view", views) + named("other", others), "test": named("", scenes[:2])}
    dataset = without_leaks(Dataset("set", splits, repeats_places=True))
    assert [image.name for image in dataset.split("train")] == [f"other{i}" for i in range(8)]
    assert dataset.notes[-1].endswith("the same place: 3.")


def test_turned_views_in_ucas_aod_are_found(real_data):
    dataset = read_dataset(real_data, ["ucas_aod"])
    images = {image.name: image for split in dataset.splits.values() for image in split}
    firsts, seconds = (
        [images[f"PLANE/P{number}"] for number in numbers]
        for numbers in [(2007, 2028, 2056), (2039, 2002, 2027)]
    )
    # The last two show other parts of one airport, under the same logo and caption.
    assert repeats(firsts, seconds) == [True, True, False]


def test_dotas_val_is_the_test_split_and_is_never_tuned_on(tmp_path):
    for split, stems in [("train", range(30)), ("val", range(30, 33))]:
        rows = dict.fromkeys(stems, "0 0 10 0 10 10 0 10 ship 0")
        write_text_labels(tmp_path / split / "images", tmp_path / split / "labelTxt", rows)
    dataset = read_dataset(tmp_path)
    assert [image.name for image in dataset.split("test")] == ["30", "31", "32"]
    assert all(int(image.name) < 30 for image in for_validation(dataset).split("test"))
    assert len(training_part(dataset).split("train")) == 30
    assert len(training_part(read_dataset(tmp_path / "val")).split("train")) == 3


@pytest.mark.parametrize(
    ("name", "images", "objects"), [("ucas_aod", 95, 826), ("dota", 127, 6171)]
)
def test_real_sets_are_read_whole(real_data, name, images, objects):
    dataset = read_dataset(real_data, [name])
    both = dataset.split("train") + dataset.split("test")
    assert (dataset.name, len(both)) == (name, images)
    assert sum(len(image.classes) for image in both) == objects
