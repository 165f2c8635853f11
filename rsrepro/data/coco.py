"""Labelled images in COCO's JSON format, as horizontal boxes."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rsrepro.boxes.corners import bounds
from rsrepro.data.dataset import LabelledImage
from rsrepro.data.tiled_scenes import TileImage
from rsrepro.files import write_text


def coco_set(
    images: Sequence[LabelledImage],
    classes: Sequence[str],
    boxes: Sequence[tuple[np.ndarray, np.ndarray]] | None = None,
) -> dict[str, Any]:
    """The images' own objects, or other `boxes`: corners and class indices for each image.

    Every id counts from 1, since pycocotools takes 0 for "no match".
    """
    annotations: list[dict[str, Any]] = []
    boxes = [(image.corners, image.labels(classes)) for image in images] if boxes is None else boxes
    for image_id, (corners, labels) in enumerate(boxes, start=1):
        for (x, y, right, bottom), label in zip(bounds(corners).tolist(), labels, strict=True):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": int(label) + 1,
                    "bbox": [x, y, right - x, bottom - y],
                    "area": (right - x) * (bottom - y),
                    "iscrowd": 0,
                }
            )
    return {
        "info": {},
        "images": [{"id": index + 1} for index in range(len(images))],
        "annotations": annotations,
        "categories": [{"id": index + 1, "name": name} for index, name in enumerate(classes)],
    }


def write_coco(path: Path, images: Sequence[LabelledImage], classes: Sequence[str]) -> None:
    """File names are relative to the folder of `path`. A tile also says where it was cut."""
    content = coco_set(images, classes)
    for entry, image in zip(content["images"], images, strict=True):
        entry["width"], entry["height"] = image.extent.tolist()
        if isinstance(image.source, Path):
            entry["file_name"] = Path(os.path.relpath(image.source, path.parent)).as_posix()
        if isinstance(image, TileImage):
            entry |= {"scene": image.scene.name, "origin": image.tile.origin.tolist()}
    write_text(path, json.dumps(content))
