"""The parts of the benchmark that train no detector. They take a few minutes in all."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any
from xml.etree import ElementTree

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.races import Race
from benchmarks.timing import command, isolated, seconds
from rsrepro.boxes import nms as suppression
from rsrepro.boxes.corners import to_corners, to_rectangles
from rsrepro.boxes.detections import Detections
from rsrepro.data.crops import Crops
from rsrepro.data.dataset import Dataset
from rsrepro.data.generated.harbour import harbour_dataset
from rsrepro.data.readers.layouts import read_truth
from rsrepro.data.readers.task1 import read_task1, task1_files
from rsrepro.metrics.ap import curve
from rsrepro.metrics.matching import match
from rsrepro.models.backbones.dla import DLAs
from rsrepro.models.weights import first_model
from rsrepro.papers import vr_centernet, vr_centernet_modules, vr_centernet_rivals
from rsrepro.training import loop
from rsrepro.training.arm import Arm
from rsrepro.training.batches import Batches
from rsrepro.training.hardware import Hardware
from rsrepro.training.rehearsal import passes_needed

_THRESHOLDS = np.linspace(0.5, 0.95, 10).round(2).tolist()
_GPU_SECONDS = 20


def start(_: Race) -> dict[str, Any]:
    return {"help": median(command("rsrepro", "--help").seconds for _ in range(9))}


def nms(_: Race) -> dict[str, Any]:
    """Five jittered boxes on each object, at the same density in scenes of each size."""
    rng, results = np.random.default_rng(0), {}
    for count in (10_000, 100_000, 1_000_000):
        side = 20_000 * (count / 100_000) ** 0.5
        objects = rng.uniform([0, 0, 15, 6, 0], [side, side, 80, 25, np.pi], (count // 5, 5))
        boxes = objects.repeat(5, axis=0) + rng.normal(0, [2, 2, 2, 1, 0.1], (count, 5))
        found = Detections(to_corners(boxes), rng.random(count), np.zeros(count, dtype=int))
        results[str(count)] = seconds(lambda found=found: suppression.nms(found, 0.2), 3)
    return results


def scoring(race: Race) -> dict[str, Any]:
    labels, folder = race.data / "scoring/labelTxt", race.data / "scoring/detections"
    dataset = read_truth(labels)
    images, classes = dataset.split("all"), dataset.classes
    names = [image.name for image in images]
    found = read_task1(task1_files(folder), names, classes)

    def ours() -> float:
        matches = match(images, found, classes, "count").values()
        curves = [[curve(one, iou) for one in matches] for iou in _THRESHOLDS]
        table = np.array([[(one.all_point(), one.voc07()) for one in row] for row in curves])
        return table[0, :, 0].mean()

    (race.work / "names.txt").write_text("\n".join(names))
    patterns = folder / "Task1_{:s}.txt", labels / "{:s}.txt", race.work / "names.txt", "1.0"
    whole = ["evaluate", labels, folder, *(f"--iou={iou}" for iou in _THRESHOLDS)]
    return {
        "detections": sum(map(len, found)),
        "ours": seconds(ours),
        "ours_ap50": 100 * ours().item(),
        **isolated(_hotcoco, dataset, found),
        "ours_command": median(command("rsrepro", *whole).seconds for _ in range(5)),
        # Its command scores at one threshold, so it is run once for each.
        "dotadevkit_command": sum(
            command("dotadevkit", "evaluate", *patterns).seconds for _ in _THRESHOLDS
        ),
    }


def _hotcoco(dataset: Dataset, found: list[Detections]) -> dict[str, float]:
    """Set to do the same job: one range of areas, and no cap on detections."""
    from hotcoco import COCO, COCOeval

    def rows(image: int, corners: np.ndarray, labels: np.ndarray) -> list[dict[str, Any]]:
        boxes = zip(to_rectangles(corners).tolist(), labels.tolist(), strict=True)
        return [
            {"image_id": image, "category_id": label, "obb": box, "area": box[2] * box[3]}
            for box, label in boxes
        ]

    truth, detected, images = [], [], dataset.split("all")
    for index, (image, boxes) in enumerate(zip(images, found, strict=True)):
        truth += rows(index, image.corners, image.labels(dataset.classes))
        scored = zip(rows(index, boxes.corners, boxes.labels), boxes.scores.tolist(), strict=True)
        detected += [row | {"score": score} for row, score in scored]
    labelled = COCO(
        {
            "images": [{"id": index, "width": 0, "height": 0} for index in range(len(images))],
            "categories": [{"id": i, "name": name} for i, name in enumerate(dataset.classes)],
            "annotations": [row | {"id": i, "iscrowd": 0} for i, row in enumerate(truth, 1)],
        }
    )
    results = labelled.load_res(detected)

    def evaluated() -> Any:
        one = COCOeval(labelled, results, "obb")
        one.params.max_dets = [len(detected)]
        one.params.area_rng, one.params.area_rng_lbl = [[0, 1e10]], ["all"]
        one.evaluate()
        one.accumulate()
        return one

    ap50 = 100 * np.mean(evaluated().eval["precision"][0]).item()
    return {"hotcoco": seconds(evaluated), "hotcoco_ap50": ap50}


def step(race: Race) -> dict[str, Any]:
    """Seconds for a step of VR-CenterNet's baseline, at laptop scale and at the paper's input."""
    dataset, paper = race.read("ssdd"), vr_centernet.PAPER
    laptop = vr_centernet.recipe("laptop", dataset)
    arms = {
        "64 px × 16": replace(laptop, schedule=replace(laptop.schedule, steps=100)),
        "640 px × 2": replace(paper, schedule=replace(paper.schedule, steps=8, batch=2)),
    }
    return {name: _steps(dataset, arm, "cpu", race.work) for name, arm in arms.items()}


def modules(race: Race) -> dict[str, Any]:
    """Seconds for a step of Table 4's baseline, and of the whole VR-CenterNet."""
    dataset, paper, results = race.read("ssdd"), vr_centernet_modules.PAPER, {}
    laptop = vr_centernet_modules.recipe("laptop", dataset)
    for name, arm, steps, batch in [("64 px × 16", laptop, 50, 16), ("640 px × 2", paper, 4, 2)]:
        baseline = replace(arm, schedule=replace(arm.schedule, steps=steps, batch=batch))
        whole = replace(baseline, detector=replace(arm.detector, backbone=DLAs("sa", "gc_sal")))
        results[name] = {
            side: isolated(_our_step, dataset, one, "cpu", race.work)["ours"]
            for side, one in {"baseline": baseline, "whole": whole}.items()
        }
    return results


def gpu_step(race: Race) -> dict[str, Any]:
    """The whole of VR-CenterNet at the paper's input, on generated scenes.

    The batch is the paper's, or as much of it as fits the card in fp32.
    """
    dataset, paper = harbour_dataset(100, 1), vr_centernet_rivals.PAPER
    batch = paper.schedule.batch // isolated(_passes_in_fp32, paper, dataset)
    arm = replace(paper, schedule=replace(paper.schedule, batch=batch, seconds=_GPU_SECONDS))
    results = _steps(dataset, arm, "cuda", race.work) | {"batch": batch}
    if Hardware.choose("cuda").can_compile:
        compiled = isolated(_our_step, dataset, arm, "cuda", race.work, True)
        results |= {"uncompiled": results["ours"], **compiled}
    return results


def gpu_tests(race: Race) -> dict[str, Any]:
    """The tests that need CUDA, by their outcome."""
    file, tests = race.work / "tests.xml", Path(__file__).parents[1] / "tests"
    subprocess.run([sys.executable, "-m", "pytest", "-m", "cuda", f"--junitxml={file}", tests])
    outcomes: dict[str, list[str]] = {"passed": [], "failed": [], "skipped": []}
    for case in ElementTree.parse(file).iter("testcase"):
        tags = {child.tag for child in case}
        is_failed, is_skipped = bool(tags & {"failure", "error"}), "skipped" in tags
        outcome = "failed" if is_failed else "skipped" if is_skipped else "passed"
        outcomes[outcome].append(case.attrib["name"])
    return outcomes


def _passes_in_fp32(arm: Arm, dataset: Dataset) -> int:
    return passes_needed(arm, dataset, replace(Hardware.choose("cuda"), precision=torch.float32))


def _steps(dataset: Dataset, arm: Arm, device: str, work: Path) -> dict[str, float]:
    given = dataset, arm, device
    return isolated(_plain_step, *given) | isolated(_our_step, *given, work)


def _plain_step(dataset: Dataset, arm: Arm, device: str) -> dict[str, float]:
    """fp32, the default memory layout and optimiser, and a batch that is already made."""
    model = first_model(arm.detector, 1, 0, None).to(device)
    model.backbone.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    optimiser = torch.optim.AdamW(model.parameters())
    images, targets = Batches(Crops(dataset, arm.views), arm, 0, 1)[0]
    batch = images.to(device), {name: value.to(device) for name, value in targets.items()}

    def one_step() -> None:
        sum(model(*batch).values()).backward()
        optimiser.step()
        optimiser.zero_grad()
        torch.get_device_module(device).synchronize()

    with FlopCounterMode(display=False) as counter:
        one_step()
    return {
        "plain": seconds(one_step, min(arm.schedule.steps, 30)),
        "least": counter.get_total_flops() / _operations_a_second(device),
    }


def _operations_a_second(device: str) -> float:
    """Of a large matrix product in our precision, which no convolution outruns."""
    side = 8192 if device == "cuda" else 2048
    matrix = torch.randn(side, side, device=device, dtype=Hardware.choose(device).precision)
    return 2 * side**3 / seconds(lambda: (matrix @ matrix)[0, 0].item(), 9)


def _our_step(
    dataset: Dataset, arm: Arm, device: str, work: Path, compiles: bool = False
) -> dict[str, float]:
    """The real loop, making its batches as it goes. The first of two runs warms it up."""
    hardware, crops = replace(Hardware.choose(device), compiles=compiles), Crops(dataset, arm.views)
    for schedule in (replace(arm.schedule, steps=3, seconds=None), arm.schedule):
        batches = Batches(crops, replace(arm, schedule=schedule), 0, 1)
        (work / "checkpoint").unlink(missing_ok=True)
        model = hardware.place(first_model(arm.detector, 1, 0, None))
        progress = loop.train(model, batches, hardware, work / "checkpoint")
    return {"ours": progress.seconds / progress.step, "data": progress.waiting / progress.step}
