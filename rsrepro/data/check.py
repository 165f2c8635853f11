"""What a data set holds, and everything that is wrong with it, in one pass."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from rsrepro.boxes.corners import bounds, to_rectangles
from rsrepro.data import drawing
from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.images import scene_threads
from rsrepro.data.readers.layouts import PUBLISHED, read_any
from rsrepro.data.readers.problems import Problems, collecting, one_of_many
from rsrepro.errors import InputError

_SHEET_IMAGES = 12
_SHOWN_WARNINGS = 20


@dataclass(frozen=True)
class Checked:
    """`images` are all that have labels or are background, and `readable` those that decode."""

    layout: str
    dataset: Dataset
    images: list[LabelledImage]
    readable: list[LabelledImage]
    problems: Problems

    @cached_property
    def facts(self) -> dict[str, Any]:
        """Counts are of all that is on disk, with the boxes of zero area that training skips."""
        names = [name for image in self.images for name in image.classes]
        counts = Counter(names + [name for image in self.images for _, name in image.skipped])
        corners = np.concatenate([np.zeros((0, 4, 2)), *(i.corners for i in self.images)])
        length, width = to_rectangles(corners)[:, 2:4].T
        shapes, kinds = np.column_stack([length, length / np.maximum(width, 1e-9)]), np.array(names)
        spans = {
            name: np.quantile(shapes[kinds == name], [0.05, 0.5, 0.95], axis=0).round(1).T.tolist()
            for name in sorted(set(names))
        }
        return {
            "layout": self.layout,
            "images": len(self.images),
            "objects": counts.total(),
            "classes": dict(sorted(counts.items())),
            "duplicates": len(self.readable) - len({image.digest for image in self.readable}),
            "problems": list(dict.fromkeys(self.problems.errors + self.problems.warnings)),
            "usable": not self.problems.errors,
            "name": self.dataset.name,
            "whole": self.dataset.whole,
            "splits": {name: len(images) for name, images in self.dataset.splits.items()},
            "copies_across_split": len(_leaks(self.dataset, self.readable)),
            "lengths": {name: span[0] for name, span in spans.items()},
            "aspects": {name: span[1] for name, span in spans.items()},
        }

    def lines(self) -> Iterator[str]:
        """The facts for a reader: every error, and the first warnings."""
        facts, errors, warnings = self.facts, self.problems.errors, self.problems.warnings
        yield f"Layout: {self.layout}. {self._extent()}"
        parts = self.dataset.splits
        names = {name: name for name in parts}
        if parts.get("val", []) is parts.get("test"):
            names["val"] = f"val, which serves as {names.pop('test')},"
        splits = "; ".join(f"{shown} {len(parts[name]):,}" for name, shown in names.items())
        yield f"Images: {facts['images']:,} ({splits}). Objects: {facts['objects']:,}."
        if self.readable:
            yield (
                f"Images that repeat an earlier one: {facts['duplicates']:,}. "
                f"Training images with a copy among the tests: {facts['copies_across_split']:,}."
            )
        yield from self.dataset.notes
        width = max(map(len, ["class", *facts["classes"]]))
        yield ""
        yield f"{'class':{width}} {'objects':>9}  {'length in px':27}aspect (median, 5% to 95%)"
        for name, count in facts["classes"].items():
            length, aspect = (
                "{1:g} ({0:g} to {2:g})".format(*facts[key][name]) if name in facts[key] else "–"
                for key in ("lengths", "aspects")
            )
            yield f"{name:{width}} {count:9,}  {length:26} {aspect}"
        yield ""
        yield from (f"warning: {message}" for message in warnings[:_SHOWN_WARNINGS])
        if len(warnings) > _SHOWN_WARNINGS:
            yield f"--json lists {len(warnings) - _SHOWN_WARNINGS:,} more warnings."
        yield from (f"error: {message}" for message in errors)
        if not errors:
            yield "The data can be used." if self.readable else "These labels can score detections."

    def _extent(self) -> str:
        if self.dataset.name != self.layout or self.layout not in PUBLISHED:
            return "It is not one of the papers' sets."
        if self.dataset.whole:
            return f"It has as many images as the whole of {PUBLISHED[self.layout]}."
        return f"It is a part of {PUBLISHED[self.layout]}, or lacks that set's split."

    def draw(self, path: Path) -> None:
        """A sheet of labelled samples, evenly spaced through the set."""
        if not (images := [image for image in self.readable if image.classes] or self.readable):
            raise InputError(f"{path}: there are no images to draw. Give a whole data set.")
        sources = (image.source for image in self.images if isinstance(image.source, Path))
        if path.exists() and any(map(path.samefile, sources)):
            raise InputError(f"{path} is one of the set's images. Give the sheet another name.")
        places = np.unique(np.linspace(0, len(images) - 1, _SHEET_IMAGES).astype(int))
        page = drawing.sheet([images[place] for place in places], self.dataset.classes)
        drawing.write_picture(path, page)


def check(folder: Path | str) -> Checked:
    """Read a data set, or a folder of label files, and decode every image."""
    problems = Problems()
    with collecting(problems):
        layout, dataset = read_any(Path(folder))
        images = list(dict.fromkeys(image for part in dataset.splits.values() for image in part))
        readable = _decoded([image for image in images if image.source], dataset, problems)
    for image in images:
        problems.warnings += [
            f"{image.label_file}, line {line}: a box of zero area. It is skipped."
            for line, _ in image.skipped
        ]
    problems.warnings += [warning for image in readable for warning in _off_the_image(image)]
    problems.warnings += [
        f"{copy.source} is a copy of the test image {tested.name}. It is not trained on."
        for copy, tested in _leaks(dataset, readable)
    ]
    if not problems.errors and not any(image.classes for image in images):
        problems.errors.append(f"{folder}: its labels hold no objects. Label some.")
    return Checked(layout, dataset, images, readable, problems)


def _decoded(
    images: Sequence[LabelledImage], dataset: Dataset, problems: Problems
) -> list[LabelledImage]:
    readable, unused = [], set(dataset.splits.get("unlisted", []))
    with scene_threads() as pool:
        jobs = [pool.submit(lambda one: (one.extent, one.digest), image) for image in images]
        for image, job in zip(images, tqdm(jobs, unit="image", delay=2), strict=True):
            with collecting(problems.harmless if image in unused else problems), one_of_many:
                job.result()
                readable.append(image)
    return readable


def _off_the_image(image: LabelledImage) -> Iterator[str]:
    edges = bounds(image.corners)
    for index in np.flatnonzero(((edges[:, :2] >= image.extent) | (edges[:, 2:] <= 0)).any(axis=1)):
        width, height = image.extent
        yield (
            f"{image.label_file}, line {image.lines[index]}: the box lies wholly outside its image "
            f"of {width} × {height} px, so it can never be found. Was the image resized?"
        )


def _leaks(
    dataset: Dataset, readable: Sequence[LabelledImage]
) -> list[tuple[LabelledImage, LabelledImage]]:
    """Each training image that has a copy among the test images, with that copy."""
    sound = set(readable)
    train, test = ([i for i in dataset.splits.get(s, []) if i in sound] for s in ("train", "test"))
    tested = {image.digest: image for image in test}
    return [(image, tested[image.digest]) for image in train if image.digest in tested]
