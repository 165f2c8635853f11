"""The paper scale says what the papers say, and its networks take real steps."""

from dataclasses import replace

import pytest
import torch

from rsrepro.data.crops import Crops
from rsrepro.data.tiled_scenes import Tiling
from rsrepro.experiment import Experiment
from rsrepro.models.weights import first_model
from rsrepro.notebook import find, run_directly
from rsrepro.papers import TABLES
from rsrepro.settings import Settings
from rsrepro.training import loop
from rsrepro.training.batches import Batches
from rsrepro.training.hardware import Hardware
from rsrepro.training.provenance import describe

IMAGES = 25  # For training, in every table. Epochs become steps by this.
VR_CENTERNET = {
    "views.size": 640,
    "views.zoom": None,
    "views.flips_and_turns": True,
    "views.rotate": 0,
    "schedule.steps": 40_000,
    "schedule.batch": 32,
    "schedule.learning_rate": 1e-3,
    "schedule.weight_decay": 1e-4,
    "schedule.warmup_steps": 0,
    "pretrained": True,
    "detector.backbone": "DLAs",
    "detector.heatmap_loss.alpha": 0.25,
    "detector.heatmap_loss.beta": 4,
    "detector.heatmap_loss.gamma": 2,
    "detector.code.offset_weight": 1.3,
    "detector.code.size_weight": 0.4,
    "detector.code.direction_weight": 0.7,
}
WHOLE = VR_CENTERNET | {
    "detector.code.ws": "slender",
    "detector.backbone.activation": "sa",
    "detector.backbone.context": "gc_sal",
}
YOLOV3 = {"views.size": 416, "schedule.learning_rate": 1e-3, "detector.backbone.width": 32}
# Each table's arm with the paper's own method, as the paper's text gives it.
PRINTED = {
    ("table1", "vr_centernet"): WHOLE,
    ("table2", "vr_centernet"): WHOLE,
    ("table3", "ws"): VR_CENTERNET | {"detector.code.ws": "slender"},
    ("table4", "sa_gc_sal"): WHOLE,
    ("dsconv-cbam", "dsconv_cbam"): {
        "views.size": 512,
        "detector.backbone": "Hourglass104",
        "detector.backbone.width": 256,
        "detector.backbone.separable": True,
        "detector.backbone.attention": True,
        "detector.heatmap_loss.alpha": 1,
        "detector.heatmap_loss.gamma": 2,
        "detector.heatmap_loss.beta": 4,
        "detector.code.size_weight": 0.1,
        "detector.code.offset_weight": 1,
        "testing.most_boxes": 100,
        "testing.nms_iou": 1,
    },
    ("sk-yolov3", "sk_weighted"): YOLOV3
    | {
        "detector.backbone.selective": True,
        "schedule.batch": 16,
        "schedule.steps": 150 * 2,
        "schedule.warmup_steps": 6 * 2,
    },
    ("balance-factor", "factor"): YOLOV3
    | {
        "detector.entropy.alpha": 0.75,
        "detector.entropy.gamma": 2,
        "schedule.batch": 6,
        "schedule.steps": 120 * 5,
    },
}


class CaughtError(Exception):
    pass


@pytest.fixture
def arms_of(tmp_path, monkeypatch):
    """A notebook's data and its arms at paper scale, caught as it is about to run them."""

    def caught(experiment, *arms):
        raise CaughtError(experiment.dataset, {arm.name: arm for arm in arms})

    def arms(target, images=IMAGES):
        monkeypatch.setattr(Experiment, "run", caught)
        as_if_real = replace(TABLES[target].generate(images, 1), generated=False)
        monkeypatch.setattr(Experiment, "_find_data", lambda _: as_if_real)
        monkeypatch.chdir(tmp_path)
        with pytest.raises(CaughtError) as stopped:
            run_directly(find(target), Settings("paper", device="cpu"))
        return stopped.value.args

    return arms


@pytest.mark.parametrize(("target", "name"), PRINTED)
def test_the_paper_scale_matches_the_text(arms_of, target, name):
    dataset, arms = arms_of(target, 3 if target == "dsconv-cbam" else IMAGES)
    config, printed = describe(arms[name]), PRINTED[target, name]
    assert {setting: config[setting] for setting in printed} == printed
    if anchors := {"sk-yolov3": 9, "balance-factor": 12}.get(target):
        assert len(config["detector.anchors"]) == anchors
    if target == "dsconv-cbam":
        assert TABLES[target].tiling == Tiling(size=1024, overlap=100, keep=0.7)
        epochs = config["schedule.steps"] / -(
            -len(dataset.split("train")) // config["schedule.batch"]
        )
        assert epochs == 90


@pytest.mark.slow
@pytest.mark.parametrize("target", ["table1", "table4", "dsconv-cbam", "sk-yolov3"])
def test_each_full_size_network_takes_steps_at_the_papers_input(arms_of, tmp_path, target):
    (dataset, arms), hardware = arms_of(target, 8), Hardware.choose("cpu")
    for name in arms.keys() - {"weighted", "sk", "gc", "gc_sal", "dsconv", "cbam", "fast"}:
        schedule = replace(arms[name].schedule, steps=2, batch=2, warmup_steps=0)
        arm, classes = replace(arms[name], schedule=schedule), len(dataset.classes)
        model = hardware.place(first_model(arm.detector, classes, 0, None))
        first = next(model.backbone.parameters())
        before, batches = first.clone(), Batches(Crops(dataset, arm.views), arm, 0, classes)
        progress = loop.train(model, batches, hardware, tmp_path / name)
        (tmp_path / name).unlink()
        assert progress.step == 2 and sum(progress.losses.values()).gt(0).all(), name
        assert not torch.equal(first, before), name
        assert all(weight.isfinite().all() for weight in model.parameters()), name
