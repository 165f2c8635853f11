"""Ultralytics' oriented YOLO, trained from scratch. Call it through `timing.isolated`."""

import os
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import torch

from benchmarks.timing import seconds
from rsrepro.boxes.detections import Detections
from rsrepro.boxes.nms import nms
from rsrepro.data.dataset import Dataset
from rsrepro.data.tiles import tiles
from rsrepro.data.views import Views
from rsrepro.training.hardware import Hardware


@dataclass(frozen=True)
class Peer:
    """With a `window`, scenes are cut into squares of that side, as is usual for DOTA."""

    model: str = "yolo11n-obb"
    size: int = 416
    mosaic: bool = True
    # By its own defaults, 16 and 64, it takes too few steps in minutes to learn much.
    batch: int = 8
    update_every: int = 8  # Images.
    nms_iou: float = 0.7
    window: int | None = None


def _yolo(work: Path) -> Any:
    """Its class, set to stay offline and to use every core. By default it leaves one idle."""
    threads = torch.get_num_threads()
    Hardware.choose("cpu")  # It gains from our allocator settings too.
    os.environ |= {"YOLO_CONFIG_DIR": str(work), "YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0"}
    os.environ |= {"YOLO_VERBOSE": "0", "OMP_NUM_THREADS": str(threads)}
    from ultralytics import YOLO, settings, utils

    settings.update(sync=False)
    utils.torch_utils.NUM_THREADS = threads
    font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    shutil.copy(font, utils.USER_CONFIG_DIR / "Arial.ttf")  # Or it would download one.
    return YOLO


def _export(peer: Peer, dataset: Dataset, work: Path) -> Path:
    """The training split in its format."""
    from ultralytics.data.split_dota import split_images_and_labels

    root = work / "whole"
    for part in ("images", "labels"):
        (root / part / "train").mkdir(parents=True)
    for index, image in enumerate(dataset.split("train")):
        shutil.copy(image.source, root / f"images/train/{index}{image.source.suffix}")
        # It drops a whole image if one corner lies outside the frame.
        corners = ((image.corners + dataset.label_offset) / image.pixels().shape[1::-1]).clip(0, 1)
        rows = np.column_stack([image.labels(dataset.classes), corners.reshape(-1, 8)])
        np.savetxt(root / f"labels/train/{index}.txt", rows, "%.6g")
    if peer.window:
        split_images_and_labels(root, work / "cut", "train", (peer.window,), (peer.window // 5,))
        root = work / "cut"
    # It insists on validating. We take its last weights, so two images will do.
    (root / "val.txt").write_text("\n".join(map(str, sorted(root.glob("images/train/*"))[:2])))
    facts = {"path": str(root), "train": "images/train", "val": "val.txt"}
    from ultralytics.utils import YAML

    YAML.save(work / "data.yaml", facts | {"names": list(dataset.classes)})
    return work / "data.yaml"


def train(peer: Peer, dataset: Dataset, work: Path, seed: int, budget: dict[str, float]) -> float:
    """`budget` has `epochs`, or `time` in hours. Returns seconds, without its start-up."""
    work.mkdir()
    model, clock = _yolo(work)(f"{peer.model}.yaml"), []
    for event in ("on_train_start", "on_train_epoch_end"):
        model.add_callback(event, lambda _: clock.append(time.perf_counter()))
    model.train(
        data=_export(peer, dataset, work),
        imgsz=peer.size,
        mosaic=float(peer.mosaic),
        batch=peer.batch,
        nbs=peer.update_every,
        amp="bf16" if Hardware.choose("cpu").precision == torch.bfloat16 else False,
        # Its own choice for a short run. Given a time, it would choose as if for 100 epochs.
        optimizer="AdamW",
        lr0=round(0.01 / (4 + len(dataset.classes)), 6),
        momentum=0.9,
        warmup_bias_lr=0.0,
        seed=seed,
        project=work,
        name="run",
        device="cpu",
        cache="ram",
        pretrained=False,
        val=False,
        plots=False,
        **budget,
    )
    return clock[-1] - clock[0]


def _predictor(peer: Peer, work: Path, min_score: float = 0.01) -> Any:
    """The default score is its own for AP."""
    model = _yolo(work)(work / "run/weights/last.pt")

    def predict(source: Any, batch: int = 1) -> list[Detections]:
        options = {"conf": min_score, "iou": peer.nms_iou, "max_det": 3000}
        results = model.predict(source, imgsz=peer.size, device="cpu", batch=batch, **options)
        return [
            Detections(box.xyxyxyxy.double().numpy(), box.conf.numpy(), box.cls.long().numpy())
            for box in (result.obb for result in results)
        ]

    return predict


def detect(peer: Peer, dataset: Dataset, work: Path) -> list[Detections]:
    """On the test split."""
    predict, found = _predictor(peer, work), []
    for image in dataset.split("test"):
        pixels = np.ascontiguousarray(image.pixels()[..., ::-1])
        if peer.window:
            grid = tiles(*pixels.shape[1::-1], Views(peer.window, tile_overlap=0.2))
            boxes = nms(Detections.join(t.own(predict(t.cut(pixels))[0]) for t in grid), 0.3)
        else:
            (boxes,) = predict(pixels)
        found.append(replace(boxes, corners=boxes.corners - dataset.label_offset))
    return found


def images_a_second(peer: Peer, dataset: Dataset, work: Path) -> float:
    """At its best: with no box to suppress, and at the better of two batch sizes."""
    predict, files = _predictor(peer, work, min_score=1.0), work / "test.txt"
    files.write_text("\n".join(str(image.source.resolve()) for image in dataset.split("test")))
    times = [seconds(lambda batch=batch: predict(files, batch), 3) for batch in (1, 8)]
    return len(dataset.split("test")) / min(times)
