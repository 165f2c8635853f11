"""A trained detector, and the folder that stores it. See docs/records.md."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rsrepro.boxes.detections import Detections
from rsrepro.data.dataset import Dataset
from rsrepro.data.images import read_image
from rsrepro.data.views import Views
from rsrepro.errors import InputError
from rsrepro.files import write_text
from rsrepro.models.backbones.resnet import ResNetTrunk
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.log import LogCode
from rsrepro.training import checkpoint
from rsrepro.training.arm import Arm, Testing
from rsrepro.training.hardware import Hardware
from rsrepro.training.predict import Predictor

FORMAT = 4
DESCRIPTION, WEIGHTS = "detector.json", "weights.safetensors"


@dataclass(frozen=True)
class TrainedDetector:
    """The labels of its detections index `classes`."""

    classes: tuple[str, ...]
    predictor: Predictor

    def detect(self, image: np.ndarray | Path | str) -> Detections:
        """From a file or (H, W, 3) RGB bytes of any size. The best box comes first."""
        pixels = image if isinstance(image, np.ndarray) else read_image(Path(image))
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise InputError(
                f"The image is {pixels.dtype} of shape {pixels.shape}. "
                "Give uint8 of shape (height, width, 3), or a file."
            )
        return self.predictor(pixels)


def describe(run: Path, arm: Arm, dataset: Dataset, training: dict[str, Any]) -> None:
    """Write all that `load` needs beside the weights, and what is known of the `training`."""
    facts = {
        "format": FORMAT,
        "classes": dataset.classes,
        "label_offset": dataset.label_offset,
        **asdict(arm),
        "training": training,
    }
    write_text(run / DESCRIPTION, json.dumps(facts, indent=1) + "\n")


def load(
    run: Path | str, device: str = "auto", min_score: float | None = None, zoom: float = 1.0
) -> TrainedDetector:
    """The detector that `train` left in the folder `run`. Loading runs no code from it.

    It shrinks images by `zoom` more than it did in training. Boxes stay in the images' own frame.
    """
    run = Path(run)
    if not (run / WEIGHTS).is_file():
        raise InputError(f"{run}: no finished detector. Give the --out folder of `rsrepro train`.")
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"The least score is {min_score}. Give a number from 0 to 1.")
    if not 0 < zoom <= 1:
        raise InputError(f"zoom is {zoom}. Give a number above 0, up to 1.")
    try:
        facts = json.loads((run / DESCRIPTION).read_bytes())
        if facts["format"] > FORMAT:
            raise InputError(f"{run}: written by a newer rsrepro. Upgrade to read it.")
        classes, network = tuple(map(str, facts["classes"])), facts["detector"]
        model = CenterNet(
            LogCode(**network["code"]),
            ResNetTrunk(**network["backbone"]),
            network["head_width"],
            spread=network["spread"],
            knows_level=facts["format"] > 1 and network["knows_level"],
        ).build(len(classes))
        views, offset = Views(**facts["views"]), float(facts["label_offset"])
        views = replace(views, zoom=zoom * facts["views"]["zoom"])
        stored = facts["testing"]
        testing = Testing(
            stored["min_score"] if min_score is None else min_score, stored["nms_iou"]
        )
        checkpoint.load(run / WEIGHTS, model)
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{run / DESCRIPTION}: it does not describe {WEIGHTS} ({type(error).__name__}). "
            "Restore both files as `rsrepro train` wrote them."
        ) from None
    hardware = Hardware.choose(device)
    ready = hardware.place(model).for_testing(hardware.precision)
    return TrainedDetector(classes, Predictor(ready, views, testing, hardware, offset))
