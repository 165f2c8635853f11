import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import image_of, made_up_record, rsrepro, square
from pycocotools.coco import COCO

from rsrepro.boxes.corners import bounds
from rsrepro.boxes.detections import Detections
from rsrepro.data import crops
from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.readers.layouts import read_dataset
from rsrepro.data.tiled_scenes import Tiling, tiled
from rsrepro.data.views import Views
from rsrepro.errors import InputError
from rsrepro.metrics.coco import CocoScores
from rsrepro.metrics.scores import scene_weights
from rsrepro.training import arm, measures

SMALL = Tiling(100, 20)


def write_dota(folder, rng, labels="labelTxt", name="ship"):
    """In each split, a scene of 180 × 100 px with two objects, and one of 40 × 30 with none."""
    for split in ("train", "val"):
        for part in ("images", labels.format(split=split)):
            (folder / split / part).mkdir(parents=True, exist_ok=True)
        for stem, shape, boxes in [
            ("wide", (100, 180, 3), [square(10, 10), square(86, 50, 20)]),
            ("tiny", (30, 40, 3), []),
        ]:
            pixels = rng.integers(0, [100, 200, 256], shape).astype(np.uint8)
            cv2.imwrite(folder / split / "images" / f"{stem}_{split}.png", pixels)
            rows = [" ".join(map(str, np.ravel(box))) + f" {name} 0\n" for box in boxes]
            path = folder / split / labels.format(split=split) / f"{stem}_{split}.txt"
            path.write_text("".join(rows))
    return folder


def drawn(corners, width=180, height=100, **options):
    return image_of(corners, source=lambda: np.zeros((height, width, 3), np.uint8), **options)


def tiles_of(scene, tmp_path):
    return tiled(Dataset("set", {"train": [scene], "test": [scene]}), SMALL, tmp_path)


def test_tiles_cover_every_pixel_a_fixed_step_apart(rng):
    assert [t.origin[0] for t in Tiling().tiles((3000, 500))] == [0, 924, 1848, 1976]
    for width, height in [(1, 1), (100, 100), (101, 180), *rng.integers(1, 500, (30, 2))]:
        covered = np.zeros((height, width), bool)
        for tile in SMALL.tiles((width, height)):
            (x, y), (right, bottom) = tile.origin, tile.origin + tile.extent
            assert right <= width and bottom <= height and tile.extent.max() <= 100
            covered[y:bottom, x:right] = True
        assert covered.all()


def test_an_object_stays_where_seventy_percent_of_its_own_area_does(tmp_path):
    # The first tile ends at x = 100, and the second starts at 80.
    objects = {
        "seventy": square(86, 0, 20),
        "sixty-five": square(87, 0, 20),
        # Of its enclosing box the first tile holds 65%, and of its area 75.5%.
        "diamond": [[87, 50], [97, 40], [107, 50], [97, 60]],
        "off the frame": square(-15, 70, 20),
        "too long": [[20, 90], [160, 90], [160, 95], [20, 95]],
    }
    dataset = tiles_of(drawn(list(objects.values()), classes=objects), tmp_path)
    first, second = dataset.split("train")
    assert first.classes == ("seventy", "diamond", "off the frame")
    assert bounds(first.corners).tolist() == [[86, 0, 100, 20], [87, 40, 100, 60], [0, 70, 5, 90]]
    assert second.classes == ("seventy", "sixty-five", "diamond")
    assert bounds(second.corners)[0].tolist() == [6, 0, 26, 20]
    assert "no tile holds 70%: 1." in dataset.notes[0] and not list(tmp_path.iterdir())


def test_the_cache_is_exact_spares_decoding_and_mends_itself(tmp_path, rng, monkeypatch):
    scenes, cache = read_dataset(write_dota(tmp_path / "set", rng)), tmp_path / "cache"
    first = tiled(scenes, SMALL, cache)
    pixels = np.concatenate([i.pixels().reshape(-1, 3) for i in scenes.split("train")])
    assert np.allclose(first.colours, [pixels.mean(axis=0), pixels.std(axis=0)], atol=0.006)
    last = first.split("train")[-1]
    assert (last.pixels() == scenes.split("train")[-1].pixels()[:, 80:]).all()

    decoded, decode = [], LabelledImage.pixels
    monkeypatch.setattr(LabelledImage, "pixels", lambda i: decoded.append(i.name) or decode(i))
    again = tiled(scenes, SMALL, cache)
    assert (decoded, again.fingerprint, again.colours) == ([], first.fingerprint, first.colours)
    last.source.unlink()
    (first.split("test")[0].source.parent / "scene.json").unlink()  # As if it had been killed.
    assert tiled(scenes, SMALL, cache).fingerprint == first.fingerprint
    assert sorted(decoded) == ["tiny_val", "wide_train"] and last.source.exists()


def test_crops_are_the_same_whether_images_are_held_or_read_again(tmp_path, rng, monkeypatch):
    dataset = tiled(read_dataset(write_dota(tmp_path / "set", rng)), SMALL, tmp_path / "cache")
    views = Views(32, zoom=0.8, near_objects=0.4, near_clutter=0.3, levels=2)
    held = crops.Crops(dataset, views)
    monkeypatch.setattr(crops, "HELD_BYTES", 0)
    read = crops.Crops(dataset, views)
    assert not any(isinstance(scene.source, np.ndarray) for scene in read.scenes)
    for one, other in zip(held.batch(0, 0, 24), read.batch(0, 0, 24), strict=True):
        assert (one.pixels == other.pixels).all() and (one.corners == other.corners).all()


def test_the_command_exports_what_pycocotools_loads(tmp_path, rng):
    data, out = write_dota(tmp_path / "set", rng), tmp_path / "out"
    done = rsrepro("data", "tile", data, "--out", out, "--size", 100, "--overlap", 20)
    assert done.returncode == 0, done.stderr
    coco = COCO(out / "train.json")
    assert [one["bbox"] for one in coco.loadAnns(coco.getAnnIds())] == [
        [10, 10, 10, 10],
        [86, 50, 14, 20],
        [6, 50, 20, 20],
    ]
    for image in coco.loadImgs(coco.getImgIds()):
        assert cv2.imread(out / image["file_name"]).shape[:2] == (image["height"], image["width"])
    assert json.loads((out / "val.json").read_text())["images"][-1]["origin"] == [80, 0]
    assert "overlap below" in rsrepro("data", "tile", data, "--out", out, "--size", 50).stderr


@pytest.mark.parametrize(
    "labels", ["annotations/version1.5", "labelTxt-v1.5/DOTA-v1.5_{split}", "labelTxt-v1.0"]
)
def test_every_layout_of_dota_gives_the_same_set(tmp_path, labels):
    plain = read_dataset(write_dota(tmp_path / "a", np.random.default_rng(0)))
    other = read_dataset(write_dota(tmp_path / "b", np.random.default_rng(0), labels))
    assert other.fingerprint == plain.fingerprint


def test_of_two_versions_of_dota_the_newer_is_read_and_none_are_mixed(tmp_path, rng):
    write_dota(tmp_path, rng, "annotations/version1.0", "old")
    dataset = read_dataset(write_dota(tmp_path, rng, "annotations/version1.5", "new"))
    assert dataset.classes == ("new",) and "v1.5 was read" in dataset.notes[-1]
    (tmp_path / "val/annotations/version1.5").rename(tmp_path / "val/spare")
    assert read_dataset(tmp_path).classes == ("old",)
    (tmp_path / "train/annotations/version1.0").rename(tmp_path / "train/spare")
    with pytest.raises(InputError, match=r"train has v1\.5; val has v1\.0"):
        read_dataset(tmp_path)


def found(*boxes, scores=None):
    scores = np.array(scores or [0.9] * len(boxes))
    return Detections(np.array(boxes, float).reshape(-1, 4, 2), scores, np.zeros(len(boxes), int))


def test_cocos_figures_by_hand_and_its_recall_on_resamples():
    images = [image_of([square(0, 0, 20)]), image_of([square(0, 0, 10), square(50, 50, 40)])]
    # An IoU of 0.72 passes five of the ten thresholds. The 10 px square is missed.
    boxes = [found([[0, 0], [20, 0], [20, 14.4], [0, 14.4]]), found(square(50, 50, 40))]
    scores = CocoScores(images, boxes, ["ship"])
    figures = scores.figures()
    assert "ap_large" not in figures and figures["ap50"] == pytest.approx(100 * 67 / 101)
    recalls = [figures[name] for name in ("ar_small", "ar_medium", "ar100")]
    assert recalls == pytest.approx([25, 100, 50])
    assert scores.small_recall(np.array([[1, 1], [2, 0], [0, 2]])).tolist() == [25, 50, 0]
    assert CocoScores(images, [found(), found()], ["ship"]).figures()["ap"] == 0


def test_the_tiles_of_a_scene_are_resampled_together(tmp_path):
    scenes = Dataset("set", {"train": [drawn([]), drawn([], width=50), drawn([])]})
    weights = scene_weights(tiled(scenes, SMALL, tmp_path).split("train"))
    assert (weights[:, 0] == weights[:, 1]).all() and (weights[:, 1:4].sum(axis=1) == 3).all()


def test_a_scene_counts_an_object_on_a_seam_once_and_those_that_no_tile_keeps(tmp_path):
    long = [[20, 90], [160, 90], [160, 95], [20, 95]]
    dataset = tiles_of(drawn([square(10, 10), square(85, 40), long]), tmp_path)
    perfect = [found(*tile.corners) for tile in dataset.split("test")]
    record = made_up_record("baseline", 0, 100)
    predictor = SimpleNamespace(testing=arm.Testing(most_boxes=1))
    run = measures.Tested(record, dataset, None, predictor, perfect)
    for name in ("scenes", "objects"):
        measures.MEASURES[name](run)
    assert record.scores["ap75_scenes"] == pytest.approx(200 / 3, abs=1e-3)
    assert record.scores["out_of_reach"] == 1 and "ap50_common" not in record.scores
    assert record.curves["objects"] == {"x": ["ship"], "train": [3], "test": [3]}
