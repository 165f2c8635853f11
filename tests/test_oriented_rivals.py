"""The box codes, detectors and measures of VR-CenterNet's Tables 1 and 2."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from helpers import image_of, made_up_record, overfitted, random_rectangles, shapely_iou, write_ssdd

from rsrepro.boxes.corners import bounds, from_bounds, to_corners
from rsrepro.boxes.detections import Detections
from rsrepro.data import writers
from rsrepro.data.dataset import Dataset
from rsrepro.data.views import View
from rsrepro.experiment import Experiment
from rsrepro.models.anchored import tilted
from rsrepro.models.anchored.oriented_rcnn import OrientedFasterRCNN
from rsrepro.models.anchored.retinanet import RotatedRetinaNet
from rsrepro.models.anchored.yolo import YOLOv3
from rsrepro.models.backbones.darknet import Darknet53
from rsrepro.models.codes.angle import AngleCode, CSLCode
from rsrepro.papers.dsconv_cbam import DSCONV_CBAM, rivals
from rsrepro.papers.vr_centernet_rivals import TABLE1, anchor_based, at_own_rate
from rsrepro.settings import Settings
from rsrepro.training import arm, measures
from rsrepro.training.probes import at_full_size

TINY = Darknet53(width=2)
DETECTORS = {
    "retinanet": RotatedRetinaNet((20, 50), backbone=TINY),
    "yolov3": YOLOv3(((36, 24), (24, 36), (60, 60)), oriented=True, backbone=TINY),
    "faster_rcnn": OrientedFasterRCNN((12, 40), 16, 16, 3, backbone=TINY),
}


def test_tilted_boxes_and_their_offsets_return_any_rectangle(rng):
    rectangles = random_rectangles(rng, 200)
    corners, boxes = to_corners(rectangles), tilted.tilted(torch.from_numpy(rectangles))
    assert boxes[:, 4].abs().max() <= np.pi / 4
    assert np.allclose(tilted.enclosing(boxes), bounds(corners))
    anchors = torch.from_numpy(bounds(corners[::-1]))
    again = tilted.decode(tilted.encode(boxes, anchors), anchors)
    assert shapely_iou(to_corners(again.numpy()), corners) == pytest.approx(1)


@pytest.mark.parametrize("code", [AngleCode(), CSLCode()])
def test_an_angle_code_returns_any_rectangle(rng, code):
    rectangles = random_rectangles(rng, 100, extent=1)
    rectangles[:, 4] = np.radians(rng.integers(180, size=100))
    codes = torch.from_numpy(code.encode(rectangles))
    is_csl = isinstance(code, CSLCode)
    angle = code.smooth_labels(codes[:, 4]) if is_csl else codes[:, 4:] - np.pi / 2
    outputs = {"offset": codes[:, :2].logit(), "size": codes[:, 2:4], "angle": angle}
    assert shapely_iou(code.decode(outputs), to_corners(rectangles)) == pytest.approx(1, abs=1e-4)
    empty = {name: values[:0] for name, values in outputs.items()}
    assert sum(code.losses(empty, codes[:0]).values()) == 0 and not len(code.decode(empty))


def test_regression_jumps_at_horizontal_and_smooth_labels_do_not():
    codes = torch.tensor([[0.5, 0.5, 4, 1, np.radians(179)]])
    one_degree = torch.tensor([[np.radians(1 - 90)]])
    outputs = {"offset": torch.zeros(1, 2), "size": torch.tensor([[1.0, 5]]), "angle": one_degree}
    losses = {name: loss.item() for name, loss in AngleCode().losses(outputs, codes).items()}
    assert losses == pytest.approx({"offset": 0, "size": 0.4 * 5, "angle": 0.7 * np.radians(178)})
    labels = CSLCode().smooth_labels(codes[:, 4])[0]
    assert labels[[179, 5, 173]].tolist() == pytest.approx([1, np.exp(-0.5), np.exp(-0.5)])


@pytest.mark.parametrize("name", DETECTORS)
def test_every_rival_learns_two_turned_boxes(name):
    views = []
    for label, box in enumerate([[26, 38, 40, 14, 0.5], [40, 28, 40, 14, 2.0]]):
        corners, pixels = to_corners(np.array([box])), np.zeros((64, 64, 3), np.uint8)
        cv2.fillPoly(pixels, corners.astype(np.int32), (255, 255 * label, 0))
        views.append(View(pixels, corners, np.array([label])))
    for view, best in zip(views, overfitted(DETECTORS[name], views), strict=True):
        # The horizontal box around either has an IoU of under 0.5.
        assert best.labels == view.labels and shapely_iou(best.corners, view.corners) > 0.6


def test_below_paper_scale_no_rival_has_a_coarser_grid_than_centernet():
    ships, district = TABLE1.generate(4, 1), DSCONV_CBAM.generate(2, 1)
    arms = anchor_based(TABLE1.recipe("laptop", ships), ships, "laptop")
    arms += rivals(DSCONV_CBAM.recipe("laptop", district), district)
    for detector in (one.detector for one in arms):
        with torch.device("meta"):
            maps = detector.backbone.build()(torch.empty(2, 3, 64, 64))
        assert [64 // one.shape[-1] for one in maps] == detector.backbone.strides == [4, 8, 16]
        assert at_full_size(detector).backbone == Darknet53()


def test_a_searched_rate_applies_only_at_the_scale_of_its_search():
    ships = TABLE1.generate(4, 1)
    retinanet = anchor_based(TABLE1.recipe("laptop", ships), ships, "laptop")[0]
    assert at_own_rate(retinanet, "laptop").schedule.learning_rate == 0.004
    assert at_own_rate(retinanet, "paper") == retinanet


def test_angle_errors_subsets_and_enclosing_boxes_by_hand():
    def box(degrees, width=10):
        return to_corners(np.array([[50, 50, 40, width, np.radians(degrees)]]))

    true = [box(2), box(176), box(45), box(3, width=39)]
    found = [box(178), box(86), from_bounds(bounds(box(45))) * [1.001, 1], box(3, width=39)]
    images = [image_of(corners, str(index)) for index, corners in enumerate(true)]
    dataset = Dataset("set", {"test": images, "test_near": images[:2]})
    boxes = [Detections(c, np.array([1 - i / 9]), np.zeros(1, int)) for i, c in enumerate(found)]
    record, predictor = made_up_record("a", 0, 50), SimpleNamespace(testing=arm.Testing())
    for name in ("angles", "subsets", "enclosing"):
        measures.MEASURES[name](measures.Tested(record, dataset, None, predictor, boxes))
    curve = record.curves["angle_error"]
    errors = {x: y for x, y in zip(curve["x"], curve["degrees"], strict=True) if y is not None}
    assert errors == {5: 4, 45: 45, 175: 90} and record.scores["boundary_angle_error"] == 47
    assert record.scores["ap50_on/near"] == 50
    assert record.scores["ap50_enclosing"] == pytest.approx(100 * (1 + 0.75 + 0.75) / 4)


def test_another_detectors_files_are_scored_on_the_tables_test_images(tmp_path):
    settings = Settings("smoke", str(write_ssdd(tmp_path / "bars")), runs=str(tmp_path / "runs"))
    experiment = Experiment(replace(TABLE1, smoke_images=(8, 4)), settings)
    half = {
        image.name: Detections(image.corners[:1], np.ones(1), np.zeros(1, int))
        for split in ("train", "test")
        for image in experiment.dataset.split(split)
    }
    writers.write_task1(tmp_path / "theirs", half, ["ship"])
    (scores,) = experiment.score_files(str(tmp_path / "theirs")).values()
    assert scores["ap75"] == pytest.approx(50) and experiment.score_files(None) == {}
