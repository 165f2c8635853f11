"""From image files to files of detections."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from tqdm import tqdm

from rsrepro.boxes.detections import Detections
from rsrepro.data import writers
from rsrepro.data.drawing import annotated, write_picture
from rsrepro.data.images import read_image, scene_threads
from rsrepro.data.readers.folders import entries
from rsrepro.errors import InputError
from rsrepro.fast.trained import TrainedDetector
from rsrepro.files import check_writable


@dataclass(frozen=True)
class Detected:
    """`failures` has a message for each image that could not be read or drawn."""

    found: dict[str, Detections]
    failures: list[str]


def detect_files(
    detector: TrainedDetector,
    images: Mapping[str, Path],
    out: Path,
    layout: Literal["dota", "csv"] = "dota",
    pictures: float | None = None,
) -> Detected:
    """Write the detections of named images into `out`. One bad image does not stop the rest.

    With `pictures`, each image is also drawn, under its boxes of at least that score.
    """
    check_writable(out)
    own = {writers.task1_name(name) for name in detector.classes}
    names = {} if pictures is None else writers.picture_names(images)
    drawn = {name: out / "pictures" / file for name, file in names.items()}
    written = [out / name for name in (own if layout == "dota" else [writers.CSV_NAME])]
    _spare_inputs([*written, *drawn.values()], images.values())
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

    def draw(name: str) -> None:
        shown = found[name][found[name].scores >= pictures]
        corners = shown.corners + detector.predictor.label_offset
        try:
            picture = annotated(read_image(images[name]), corners, shown.labels, detector.classes)
            write_picture(drawn[name], picture)
        except (InputError, OSError) as error:
            failures[name] = str(error)

    with scene_threads() as pool:
        list(pool.map(draw, found if drawn else ()))
    return Detected(found, list(failures.values()))


def _spare_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    def identities(paths: Iterable[Path]) -> dict[tuple[int, int], Path]:
        return {((s := path.stat()).st_dev, s.st_ino): path for path in paths if path.exists()}

    if present := identities(outputs):
        for both in present.keys() & identities(inputs).keys():
            raise InputError(f"{present[both]} is an input. Choose another --out.")
