"""From image files to files of detections."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from tqdm import tqdm

from rsrepro.boxes.detections import Detections
from rsrepro.data import writers
from rsrepro.data.images import read_image
from rsrepro.data.readers.common import entries
from rsrepro.errors import InputError
from rsrepro.fast.trained import TrainedDetector


@dataclass(frozen=True)
class Detected:
    """`failures` has a message for each image that could not be read."""

    found: dict[str, Detections]
    failures: list[str]


def detect_files(
    detector: TrainedDetector,
    images: Mapping[str, Path],
    out: Path,
    layout: Literal["dota", "csv"] = "dota",
) -> Detected:
    """Write the detections of named images into `out`. One bad image does not stop the rest."""
    out.mkdir(parents=True, exist_ok=True)
    own = {writers.task1_name(name) for name in detector.classes}
    for path in entries(out) if layout == "dota" else []:
        if path.name.lower().startswith("task1_") and path.name not in own:
            raise InputError(f"{path} would be scored with the new files. Choose another --out.")
    failures: dict[str, str] = {}

    def readable() -> Iterator[np.ndarray]:
        for name, path in tqdm(images.items(), unit="image", delay=2):
            try:
                if not name.isprintable() or name != name.strip():
                    raise InputError(f"{str(path)!r}: a row cannot hold its name. Rename it.")
                yield read_image(path)
            except (InputError, OSError) as error:
                failures[name] = str(error)

    boxes = list(detector.predictor.many(readable()))
    found = dict(zip((name for name in images if name not in failures), boxes, strict=True))
    if found:
        write = writers.write_task1 if layout == "dota" else writers.write_csv
        write(out, found, detector.classes)
    return Detected(found, list(failures.values()))
