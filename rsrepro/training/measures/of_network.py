"""Measures of a trained network: its cost, its insides and its losses.

Only YOLOv3 has "ease" and "anchors".
"""

import math

import numpy as np
import torch

from rsrepro.boxes.anchors import mean_best_iou
from rsrepro.losses.balance import log_ease
from rsrepro.metrics.scores import rounded
from rsrepro.models.anchored.yolo import IGNORED, YOLODetector
from rsrepro.training import probes
from rsrepro.training.measures.tested import Tested

_EASE_EDGES = (0, 0.1, 0.5, 0.9, 0.99, 1)
_EASE_BATCHES = 10
_SIDE_BINS = 32


def costs(run: Tested) -> None:
    run.record.set_time_an_image(probes.seconds_an_image(run.predictor, run.images))
    run.record.scores["multiply_adds"] = probes.multiply_adds(run.predictor)


def full_size(run: Tested) -> None:
    whole, parameters = probes.untrained_at_full_size(
        run.batches.arm, len(run.dataset.classes), run.predictor.hardware
    )
    run.record.scores["full_size_parameters"] = parameters
    run.record.scores["full_size_multiply_adds"] = probes.multiply_adds(whole)
    run.record.set_time_at_full_size(probes.seconds_at_full_size(whole, run.images[0]))


def activations(run: Tested) -> None:
    with probes.watching_betas(run.predictor.model) as run.record.curves["beta"]:
        totals = [
            probes.totals_on_and_off(
                probes.activation(run.predictor, image.pixels()),
                image.corners + run.dataset.label_offset,
            )
            for image in run.images
        ]
    run.keep("on_to_off", probes.on_to_off(np.array(totals), run.weights))


def ease(run: Tested) -> None:
    """How the confidence samples and their loss divide by θ, on the last training batches."""
    model, hardware = run.predictor.model, run.predictor.hardware
    if not isinstance(model, YOLODetector):
        return
    ease, losses = [], []
    for step in range(run.batches.arm.schedule.steps)[-_EASE_BATCHES:]:
        images, targets = run.batches[step]
        with torch.inference_mode(), hardware.autocast():
            _, boxes, confidence, _ = model.predictions(images.to(hardware.device))
            logits, has_object = model.taught(confidence, boxes, hardware.send(targets))
            samples = logits[logits != IGNORED], has_object[logits != IGNORED]
            ease += log_ease(*samples).exp().tolist()
            losses += model.config.entropy(*samples).tolist()
    curve = run.record.curves["ease"] = {"x": list(_EASE_EDGES[1:])}
    for name, weights in [("samples", None), ("loss", losses)]:
        totals = np.histogram(ease, _EASE_EDGES, weights=weights)[0]
        curve[name] = rounded(100 * totals / totals.sum(), 4)


def anchors(run: Tested) -> None:
    if isinstance(model := run.predictor.model, YOLODetector):
        sides = run.predictor.views.sides_seen(run.dataset.split("train"))
        run.record.scores["anchor_iou"] = round(mean_best_iou(sides, model.config.anchors), 4)
        edges = np.linspace(0, np.ceil(sides.max()), _SIDE_BINS + 1)
        counts = np.histogram2d(sides[:, 1], sides[:, 0], edges)[0].astype(int)
        run.record.curves["box_sides"] = {"x": rounded(edges), "by_height": counts.tolist()}


def losses(run: Tested) -> None:
    curve = run.record.curves["loss"]
    total = np.sum([values for name, values in curve.items() if name != "x"], axis=0)
    curve["total"] = rounded(total, 4)
    last_tenth = total[-math.ceil(len(total) / 10) :]
    run.record.scores["last_loss"] = round(float(last_tenth.mean()), 4)
    run.record.scores["mean_loss"] = round(float(total.mean()), 4)
