"""`train` and `detect`, through Python and the command."""

import csv
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
import torch
from helpers import needs_cuda, rsrepro, shapely_iou, square, write_ssdd
from safetensors.torch import load_file

from rsrepro import fast
from rsrepro.boxes.corners import to_corners
from rsrepro.boxes.detections import Detections
from rsrepro.data import writers
from rsrepro.data.images import read_image
from rsrepro.data.inputs import named_images
from rsrepro.data.readers.task1 import read_task1, task1_files
from rsrepro.errors import InputError, OutOfTimeError
from rsrepro.metrics.evaluate import evaluate
from rsrepro.models.backbones.resnet import ResNetTrunk
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.log import LogCode
from rsrepro.training import checkpoint, loop


@pytest.fixture(scope="module")
def bars(tmp_path_factory):
    return write_ssdd(tmp_path_factory.mktemp("bars"), train=24, test=8)


@pytest.fixture(scope="module")
def run(bars, tmp_path_factory):
    return fast.train(bars, tmp_path_factory.mktemp("run"), steps=200, from_scratch=True)


def test_detect_then_evaluate_with_one_unreadable_image(run, bars, tmp_path):
    broken = tmp_path / "broken.png"
    broken.write_bytes(b"not an image")
    done = rsrepro("detect", run, broken, bars, "--out", tmp_path / "found")
    assert (done.returncode, "broken.png" in done.stderr) == (1, True)
    assert "Traceback" not in done.stderr
    scored = evaluate(bars, tmp_path / "found", [0.5])
    assert scored.rows[-1]["all_point"] > 0.9
    assert "in other splits" in scored.notes[-1]


@needs_cuda
def test_a_gpu_and_a_cpu_find_the_same_boxes(run, bars):
    image = bars / "JPEGImages/000030.jpg"
    on_gpu, on_cpu = (fast.load(run, device, 0.3).detect(image) for device in ("cuda", "cpu"))
    assert len(on_gpu) == len(on_cpu) == 2
    assert min(shapely_iou(on_gpu.corners, box).max() for box in on_cpu.corners) > 0.95


def test_zoom_undoes_an_enlargement_and_keeps_the_images_frame(run, bars, tmp_path):
    pixels = read_image(bars / "JPEGImages/000030.jpg")
    cv2.imwrite(str(tmp_path / "large.png"), pixels.repeat(4, axis=0).repeat(4, axis=1))
    options = "--zoom", 0.25, "--min-score", 0.3, "--out", tmp_path / "found"
    assert rsrepro("detect", run, tmp_path / "large.png", *options).returncode == 0
    small = fast.load(run, min_score=0.3)
    (found,) = read_task1(task1_files(tmp_path / "found"), ["large"], small.classes)
    expected = 4 * small.detect(pixels).corners
    assert len(found) == len(expected) == 2
    assert min(shapely_iou(found.corners, box).max() for box in expected) > 0.9


@pytest.mark.parametrize("zoom", [0, -1, 1.5, float("nan")])
def test_a_zoom_that_does_not_shrink_is_refused(run, zoom):
    with pytest.raises(InputError, match="zoom is"):
        fast.load(run, zoom=zoom)


def test_objects_on_seams_appear_once_and_whole(run, rng):
    centres = np.mgrid[40:640:47, 40:500:53].reshape(2, -1).T
    rectangles = [[*centre, 26, 12, rng.uniform(0, np.pi)] for centre in centres]
    corners = to_corners(np.array(rectangles)).round()
    scene = rng.integers(0, 60, (520, 680, 3), np.uint8)
    cv2.fillPoly(scene, corners.astype(np.int32), (230, 230, 230))
    whole = fast.load(run, min_score=0.3).predictor
    expected = whole(scene)
    assert len(expected) == len(corners)
    for side in (192, 288):
        views = replace(whole.views, largest_tile=side, tile_overlap=96 / side)
        found = replace(whole, views=views)(scene)
        assert len(found) == len(corners)
        assert min(shapely_iou(found.corners, box).max() for box in expected.corners) > 0.9


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 900, 3)])
def test_images_of_odd_shapes(run, shape):
    assert len(fast.load(run, min_score=0.5).detect(np.zeros(shape, np.uint8))) == 0


@pytest.mark.parametrize("pixels", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8)])
def test_arrays_that_are_not_rgb_bytes_are_refused(run, pixels):
    with pytest.raises(InputError, match="uint8 of shape"):
        fast.load(run).detect(pixels)


def test_training_resumes_exactly_and_never_sees_test_images(bars, tmp_path, monkeypatch, capsys):
    options = {"steps": 4, "from_scratch": True, "device": "cpu"}
    unbroken = load_file(fast.train(bars, tmp_path / "one", **options) / "weights.safetensors")
    other = shutil.copytree(bars, tmp_path / "other")
    for name in (other / "ImageSets/Main/test.txt").read_text().split():
        (other / f"JPEGImages/{name}.jpg").write_text("unreadable")
    with monkeypatch.context() as patch, pytest.raises(OutOfTimeError):
        patch.setattr(loop, "train", lambda *given, train=loop.train: train(*given, deadline=0))
        fast.train(other, tmp_path / "two", **options)
    with pytest.raises(InputError, match="no finished detector"):
        fast.load(tmp_path / "two")
    resumed = load_file(fast.train(other, tmp_path / "two", **options) / "weights.safetensors")
    assert "resuming at step 1" in capsys.readouterr().out
    assert all(unbroken[name].equal(resumed[name]) for name in unbroken)


def test_the_clock_ends_a_timed_run(bars, tmp_path):
    fast.train(bars, tmp_path, minutes=0.1, from_scratch=True)
    training = json.loads((tmp_path / "detector.json").read_text())["training"]
    assert 0 < training["steps"] < 1500
    assert '"/' not in (tmp_path / "detector.json").read_text()


def test_a_finished_detector_is_never_overwritten(run, bars):
    before = (run / "weights.safetensors").read_bytes()
    with pytest.raises(InputError, match="already holds a detector"):
        fast.train(bars, run, steps=1, from_scratch=True)
    assert (run / "weights.safetensors").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 0}, "minutes is 0"),
        ({"minutes": float("nan")}, "minutes is nan"),
        ({"minutes": 0.001}, "took all of"),
        ({"minutes": 1, "steps": 1}, "not both"),
        ({"seed": -1}, "seed is -1"),
        ({"device": "gpu"}, "auto or cpu or cuda"),
    ],
)
def test_bad_options(bars, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        fast.train(bars, tmp_path, from_scratch=True, **options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 4', '"format": 5', "newer rsrepro"),
        ('"ship"', '"ship", "boat"', "does not describe"),
        ("{", "", "does not describe"),
    ],
)
def test_a_damaged_or_newer_detector_is_refused(run, tmp_path, old, new, message):
    description = shutil.copytree(run, tmp_path / "run") / "detector.json"
    description.write_text(description.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        fast.load(description.parent)


@pytest.mark.parametrize("light_stem", [True, False])
@pytest.mark.parametrize("version", [1, 2])
def test_detectors_of_older_formats_still_open(run, tmp_path, version, light_stem):
    facts = json.loads((run / "detector.json").read_bytes()) | {"format": version}
    trunk = {"width": 32, "blocks": [1, 1, 1], "light_stem": light_stem, "channels": 32}
    facts["detector"] |= {"backbone": trunk}
    del facts["detector"]["shares_turns"]
    if version == 1:
        del facts["detector"]["knows_level"], facts["views"]["keep_whole"], facts["views"]["sharp"]
    (tmp_path / "detector.json").write_text(json.dumps(facts))
    network = CenterNet(LogCode(), ResNetTrunk(**trunk), 64, knows_level=version > 1)
    stored = network.build(1).eval()
    name, shape = ("conv1.1", (32, 48, 3, 3)) if light_stem else ("conv1", (32, 3, 7, 7))
    assert stored.backbone.get_submodule(name).weight.shape == shape
    checkpoint.save(tmp_path / "weights.safetensors", stored, None, checkpoint.Progress())
    images = torch.randint(255, (1, 32, 32, 3), dtype=torch.uint8)
    predictor = fast.load(tmp_path, "cpu").predictor
    with predictor.hardware.autocast():
        features = predictor.model.features(images)
    assert torch.allclose(features.float(), stored.features(images), atol=0.02)


def test_a_detector_of_format_3_finds_what_it_did(run, bars, tmp_path):
    description = shutil.copytree(run, tmp_path / "run") / "detector.json"
    facts = json.loads(description.read_bytes()) | {"format": 3}
    facts["testing"] = {
        "min_score": 0.05,
        "nms_iou": 0.2,
        "difficult": "ignore",
        "looks_inside": False,
    }
    description.write_text(json.dumps(facts))
    old, new = (
        fast.load(one).detect(bars / "JPEGImages/000000.jpg") for one in (description.parent, run)
    )
    assert len(new) and np.array_equal(old.corners, new.corners)


def test_many_images_give_what_each_gives_alone(run, bars, monkeypatch, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    images = [read_image(path) for path in sorted(bars.glob("JPEGImages/*"))[:9]]
    images[5] = np.tile(images[5], (2, 2, 1))
    monkeypatch.setattr("rsrepro.training.predict._LARGE_BYTES", images[5].nbytes)
    predictor = fast.load(run, "cpu", 0.3).predictor
    for found, pixels in zip(predictor.many(images), images, strict=True):
        assert found.corners == pytest.approx(predictor(pixels).corners, abs=0.1)
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == 2


def test_images_that_share_a_stem_keep_names_of_their_own(tmp_path):
    for name in ["a/1.png", "b/1.png", "a/2.png", "a/2.JPG", "b/deep/3.tif", "a/._3.tif", "a/x.md"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    named = named_images([tmp_path, tmp_path / "a/../a/1.png"])
    assert sorted(named) == ["2.JPG", "2.png", "3", "a/1", "b/1"]


def test_names_stay_text_in_both_formats(tmp_path):
    classes = ["../car", "=cmd()"]
    corners = np.array([square(1.25, 2), square(5, 6)])
    found = {"=a, b": Detections(corners, np.array([0.9, 0.5]), np.array([0, 1]))}
    writers.write_task1(tmp_path, found, classes)
    (again,) = read_task1(task1_files(tmp_path), list(found), classes)
    assert np.array_equal(again.corners[np.argsort(again.labels)], corners)
    writers.write_csv(tmp_path, found, classes)
    rows = list(csv.reader((tmp_path / "detections.csv").read_text().splitlines()))
    assert rows[2][:4] == ["'=a, b", "'=cmd()", "0.500000", "5.00"]


def test_pictures_have_names_of_their_own_and_never_replace_an_input(run, bars, tmp_path):
    for name in ("a/x.jpg", "b/x.jpg", "X.jpg", "<b>.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(bars / "JPEGImages/000030.jpg", tmp_path / name)
    detector, inputs = fast.load(run), named_images([tmp_path])
    assert not fast.detect_files(detector, inputs, tmp_path, "csv", pictures=0.3).failures
    pictures = sorted((tmp_path / "pictures").iterdir())
    stems = [path.name.removesuffix(".detected.jpg") for path in pictures]
    assert stems == ["%3Cb%3E", "X", "a%2Fx", "b%2Fx"] and named_images([tmp_path]) == inputs
    assert np.ptp(read_image(pictures[0])[20:], axis=2).max() > 100  # The images are grey.
    assert len({name.lower() for name in writers.picture_names(["a", "A"]).values()}) == 2
    before = pictures[1].read_bytes()
    with pytest.raises(InputError, match=r"X\.detected\.jpg is an input"):
        fast.detect_files(detector, {"X": pictures[1]}, tmp_path, pictures=0.3)
    assert pictures[1].read_bytes() == before


def test_another_detectors_files_are_not_mixed_in(run, bars, tmp_path):
    (tmp_path / "Task1_plane.txt").touch()
    with pytest.raises(InputError, match=r"Task1_plane\.txt"):
        fast.detect_files(fast.load(run), named_images([bars], "test"), tmp_path)


@pytest.mark.parametrize(
    "arguments", [["--help"], ["evaluate", "labels", "found"], ["data", "check", "labels"]]
)
def test_help_evaluate_and_check_never_import_torch(tmp_path, arguments):
    for name, row in [("labels/a", "{} ship"), ("found/Task1_ship", "a 0.9 {}")]:
        (tmp_path / name).parent.mkdir()
        (tmp_path / f"{name}.txt").write_text(row.format("0 0 9 0 9 9 0 9"))
    code = "import sys; sys.modules['torch'] = None; from rsrepro.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path)
    assert done.returncode == 0
