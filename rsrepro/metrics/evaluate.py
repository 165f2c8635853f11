"""Scoring any detector's Task 1 files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TypedDict

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.readers.layouts import read_truth
from rsrepro.data.readers.task1 import read_task1, task1_files
from rsrepro.errors import InputError
from rsrepro.metrics.ap import curve
from rsrepro.metrics.matching import Difficult, Matches, match

Row = TypedDict("Row", {"class": str, "iou": float, "voc07": float, "all_point": float})


@dataclass(frozen=True)
class Evaluation:
    """For each threshold, a row for each class and one for "mean". APs are fractions."""

    rows: list[Row]
    notes: list[str]


def evaluate(
    truth: Path | str,
    detections: Path | str,
    ious: Sequence[float] = (0.5, 0.75),
    difficult: Difficult = "ignore",
    split: str | None = None,
) -> Evaluation:
    """Score a folder of Task 1 files against a label folder or a data set's (test) split."""
    for iou in ious:
        if not 0 <= iou < 1:
            raise InputError(f"The IoU threshold is {iou}. Give a fraction below 1, such as 0.5.")
    files = task1_files(Path(detections))
    dataset = read_truth(Path(truth))
    split = split or ("all" if "all" in dataset.splits else "test")
    images = dataset.split(split)
    matches, elsewhere = match_files(files, images, dataset, difficult)
    classes = sorted({name for image in images for name in image.classes} | files.keys())

    rows: list[Row] = []
    for iou in dict.fromkeys(ious):
        curves = [curve(one, iou) for one in matches.values()]
        scores = [(one.voc07().item(), one.all_point().item()) for one in curves]
        voc07_mean, all_point_mean = map(fmean, zip(*scores, strict=True))
        named = zip([*matches, "mean"], [*scores, (voc07_mean, all_point_mean)], strict=True)
        rows += [{"class": name, "iou": iou, "voc07": v, "all_point": a} for name, (v, a) in named]

    rule = "ignored" if difficult == "ignore" else "counted"
    notes = [
        f"{len(images)} images (split: {split}). Difficult objects are {rule}.",
        *dataset.notes,
    ]
    if elsewhere:
        notes.append(f"Detections left out because their images are in other splits: {elsewhere}.")
    if unscored := [name for name in classes if name not in matches]:
        notes.append(f"Left out of the mean, with no objects to find: {', '.join(unscored)}.")
    if undetected := [name for name, one in matches.items() if not len(one.iou)]:
        notes.append(f"Scored 0, with no detections: {', '.join(undetected)}.")
    return Evaluation(rows, notes)


def match_files(
    files: Mapping[str, Path],
    images: Sequence[LabelledImage],
    dataset: Dataset,
    difficult: Difficult,
) -> tuple[dict[str, Matches], int]:
    """Task 1 files' matches on `images`, and how many of their rows are on the set's others."""
    folder = next(iter(files.values())).parent
    labelled = {name for image in images for name in image.classes}
    if labelled.isdisjoint(files):
        raise InputError(
            f"No detected class has any labels. {folder} has: {', '.join(sorted(files))}. "
            f"{dataset.name} has: {', '.join(sorted(labelled)) or 'none'}. Rename the Task1 files."
        )
    classes, names = sorted(labelled | files.keys()), [image.name for image in images]
    others = {image.name for part in dataset.splits.values() for image in part} - set(names)
    found = read_task1(files, [*names, *sorted(others)], classes)
    found, elsewhere = found[: len(names)], sum(map(len, found[len(names) :]))
    if elsewhere and not any(found):
        raise InputError(
            f"{folder}: every detection is on an image outside the split that is scored. "
            f"Name theirs with --split: {', '.join(dataset.splits)}."
        )
    return match(images, found, classes, difficult), elsewhere
