"""Kappa, AP by size, and synthetic weather."""

import numpy as np
import pytest
from helpers import image_of, square
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from rsrepro.boxes.detections import Detections
from rsrepro.data.weather import fog, shadow
from rsrepro.errors import InputError
from rsrepro.metrics.kappa import Confusion, kappa
from rsrepro.metrics.matching import match
from rsrepro.metrics.scores import band_profile, bands
from rsrepro.training import arm

CLASSES = ("car", "plane", "ship")


@pytest.mark.parametrize("least", [0.0, 0.4])
def test_kappa_is_scikit_learns(rng, least):
    """Each place holds an object, a detection or both. Class 3 is neither's."""
    truth, found = rng.integers(4, size=(2, 5, 30))
    found = np.where(rng.random(found.shape) < 0.6, truth, found)
    scores, places = (
        rng.random(found.shape),
        np.array([square(20 * i, 0) for i in range(30)], float),
    )
    images = [
        image_of(places[row < 3], classes=[CLASSES[i] for i in row[row < 3]]) for row in truth
    ]
    boxes = [Detections(places + 1, s, row)[row < 3] for s, row in zip(scores, found, strict=True)]
    matrix = Confusion.of(images, boxes, CLASSES, "ignore", 0.5).matrices(least).sum(axis=0)
    found = np.where(scores >= least, found, 3)
    pairs = [labels[(truth < 3) | (found < 3)] for labels in (truth, found)]
    assert matrix.tolist() == confusion_matrix(*pairs).tolist()
    assert kappa(matrix) == pytest.approx(cohen_kappa_score(*pairs))


def test_repeats_loose_boxes_and_difficult_objects_in_the_matrix():
    image = image_of([square(0, 0), square(20, 0), square(40, 0)], difficult=[False, False, True])
    corners = np.array([square(0, 0), square(0, 0), square(22, 0), square(40, 0)], float)
    found = Detections(corners, np.array([0.5, 0.9, 0.9, 0.9]), np.array([1, 0, 1, 1]))
    loose, strict = (
        Confusion.of([image], [found], ("car", "ship"), "ignore", iou).matrices()[0].tolist()
        for iou in (0.5, 0.75)
    )
    assert loose == [[0, 0, 0], [1, 1, 0], [0, 1, 0]]
    assert strict == [[0, 0, 0], [1, 0, 1], [0, 2, 0]]


def test_ap_by_size_by_hand():
    image = image_of([square(0, 0), square(20, 0), square(100, 0, 50)])
    found = Detections(image.corners[[0, 2]], np.array([0.9, 0.8]), np.zeros(2, int))
    matches = list(match([image], [found], ["ship"], "ignore").values())
    profile = band_profile(bands(matches, (0, 32, np.inf), lambda sides: sides[:, 0]))
    assert (profile["x"], profile["objects"], profile["ap50"]) == (
        ["0–32", "32+"],
        [2, 1],
        [50, 100],
    )


def test_fog_and_shadow_take_the_stated_share_of_light(rng):
    pixels = np.full((60, 90, 3), 100, np.uint8)
    assert all(np.array_equal(weather(pixels, 0, rng), pixels) for weather in (fog, shadow))
    assert fog(pixels, 0.6, rng).mean() == pytest.approx(0.4 * 100 + 0.6 * 225, abs=4)
    shaded = shadow(pixels, 0.6, rng)
    assert (shaded.min(), shaded.max()) == (40, 100)
    assert (shaded < 70).mean() == pytest.approx(0.5, abs=0.01)


def test_an_unknown_measure_is_refused_before_training():
    with pytest.raises(InputError, match="Give a tuple"):
        arm.Testing(measures="kappa")
