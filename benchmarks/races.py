"""Training and detecting beside the peer. Each function is one part of the benchmark."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks import peer
from benchmarks.peer import Peer
from benchmarks.timing import command, isolated, seconds
from rsrepro import fast
from rsrepro.boxes.detections import Detections
from rsrepro.data.dataset import Dataset
from rsrepro.data.readers.layouts import read_dataset
from rsrepro.data.splits import for_validation, without_leaks
from rsrepro.metrics.matching import match
from rsrepro.metrics.scores import named_scores

_SEARCH_MINUTES = 10  # In shorter runs it has hardly begun, and the ranking misleads.
_OTHER_MINUTES = 5
_DETECT_MINUTES = 3
_ZOOMS = (1, 0.7)  # The default, and half its pixels.


@dataclass(frozen=True)
class Race:
    """`data` holds the data sets, and `work` is an empty folder."""

    data: Path
    work: Path
    seed: int
    peer: Peer

    def read(self, name: str) -> Dataset:
        return without_leaks(read_dataset(self.data / name))

    def ours(self, name: str, minutes: float, from_scratch: bool) -> dict[str, float]:
        """The whole command is timed."""
        run, dataset = self.work / ("scratch" if from_scratch else "imagenet"), self.read(name)
        options = ["--minutes", minutes, "--seed", self.seed, "--device", "cpu", "--out", run]
        options += ["--from-scratch"] * from_scratch
        cost = command("rsrepro", "train", self.data / name, *options)
        return {"seconds": cost.seconds} | scores(dataset, _found(fast.load(run, "cpu"), dataset))

    def theirs(self, dataset: Dataset, **budget: float) -> dict[str, float]:
        work = self.work / "peer"
        taken = isolated(peer.train, self.peer, dataset, work, self.seed, budget)
        return {"seconds": taken} | scores(dataset, isolated(peer.detect, self.peer, dataset, work))

    def equal_time(self, name: str, minutes: float) -> dict[str, Any]:
        return {
            "peer": self.theirs(self.read(name), time=minutes / 60),
            "scratch": self.ours(name, minutes, from_scratch=True),
        }


def scores(dataset: Dataset, found: list[Detections]) -> dict[str, float]:
    named = named_scores(match(dataset.split("test"), found, dataset.classes, "ignore"))
    return {metric: named[metric].item() for metric in ("ap50", "ap75")}


def _found(detector: fast.TrainedDetector, dataset: Dataset) -> list[Detections]:
    # The detector knows only the classes that its training split holds.
    labels = np.array([dataset.classes.index(name) for name in detector.classes])
    found = [detector.detect(image.source) for image in dataset.split("test")]
    return [replace(boxes, labels=labels[boxes.labels]) for boxes in found]


def _detection(run: Path, dataset: Dataset, zoom: float) -> dict[str, float]:
    detector = fast.load(run, "cpu", zoom=zoom)
    files = {image.name: image.source for image in dataset.split("test")}
    taken = seconds(lambda: fast.detect_files(detector, files, run / "found"), 3)
    return {"images_a_second": len(files) / taken} | scores(dataset, _found(detector, dataset))


def settings(race: Race) -> dict[str, Any]:
    """Change one of the peer's settings at a time, and keep each change that helps."""
    dataset = for_validation(race.read("ssdd"))
    changes: list[dict[str, Any]] = [{}, {"mosaic": False}, {"size": 320}, {"model": "yolo26n-obb"}]
    best, trials = Peer(), []
    for index, change in enumerate(changes):
        trial = replace(race, work=race.work / str(index), peer=replace(best, **change))
        trial.work.mkdir()
        trial.theirs(dataset, time=_SEARCH_MINUTES / 60)
        for tried in (replace(trial.peer, nms_iou=iou) for iou in (0.3, 0.7)):
            found = isolated(peer.detect, tried, dataset, trial.work / "peer")
            trials.append({"settings": asdict(tried), **scores(dataset, found)})
        best = Peer(**max(trials, key=lambda one: one["ap50"] + one["ap75"])["settings"])
    return {"minutes": _SEARCH_MINUTES, "trials": trials, "best": asdict(best)}


def sixth(race: Race) -> dict[str, Any]:
    theirs = race.theirs(race.read("ssdd"), epochs=15)
    ours = race.ours("ssdd", theirs["seconds"] / 60 / 6, from_scratch=True)
    return {"peer": theirs, "scratch": ours}


def ten(race: Race) -> dict[str, Any]:
    return race.equal_time("ssdd", 10) | {"imagenet": race.ours("ssdd", 10, from_scratch=False)}


def detect(race: Race) -> dict[str, Any]:
    """The peer is timed with no boxes to keep, so one epoch gives its speed. `sixth` has its AP."""
    dataset, work = race.read("ssdd"), race.work / "peer"
    isolated(peer.train, race.peer, dataset, work, race.seed, {"epochs": 1})
    for from_scratch in (True, False):
        race.ours("ssdd", _DETECT_MINUTES, from_scratch)
    theirs = isolated(peer.images_a_second, race.peer, dataset, work)
    ours = {
        run: {f"{zoom:g}": isolated(_detection, race.work / run, dataset, zoom) for zoom in _ZOOMS}
        for run in ("scratch", "imagenet")
    }
    return {"minutes": _DETECT_MINUTES, "peer": theirs, "ours": ours}


def hour(race: Race) -> dict[str, Any]:
    # An hour is too long to search, so it gets the larger input and its usual augmentation.
    race = replace(race, peer=replace(race.peer, size=416, mosaic=True))
    return race.equal_time("ssdd", 60)


def _other(race: Race, name: str, **changes: Any) -> dict[str, Any]:
    results = replace(race, peer=replace(race.peer, **changes)).equal_time(name, _OTHER_MINUTES)
    return results | {"imagenet": race.ours(name, _OTHER_MINUTES, from_scratch=False)}


def ucas_aod(race: Race) -> dict[str, Any]:
    return _other(race, "ucas_aod", size=640)  # Its images are over twice as wide as SSDD's.


def dota(race: Race) -> dict[str, Any]:
    return _other(race, "dota", size=416, window=640)


def scenes(race: Race) -> dict[str, Any]:
    """Tiled detection, by a detector trained as in `dota`."""
    race.ours("dota", _OTHER_MINUTES, from_scratch=False)
    run, dataset = race.work / "imagenet", race.read("dota")
    return {"seams": _seams(run, dataset), "sides": _large_scenes(run, dataset)}


def _seams(run: Path, dataset: Dataset) -> dict[str, Any]:
    """Scores with tiles of several sizes, whose seams fall in different places."""
    detector, results = fast.load(run, "cpu"), {}
    views = detector.predictor.views
    overlap = views.largest_tile * views.tile_overlap
    for side in (384, 512, 704, views.largest_tile, 8192):
        tiled = replace(views, largest_tile=side, tile_overlap=overlap / side)
        moved = replace(detector, predictor=replace(detector.predictor, views=tiled))
        results[str(side)] = scores(dataset, _found(moved, dataset))
    return results


def _large_scenes(run: Path, dataset: Dataset) -> dict[str, Any]:
    """The `detect` command on the most crowded test scene, repeated to fill a square."""
    crowded, results = max(dataset.split("test"), key=lambda image: len(image.classes)), {}
    for side in (5000, 10_000, 20_000):
        scene, out = run / "scene.jpg", run / f"found{side}"
        isolated(_write_repeated, crowded.pixels(), side, scene)
        cost = command("rsrepro", "detect", run, scene, "--out", out, "--device", "cpu")
        boxes = sum(file.read_text().count("\n") for file in out.iterdir())
        results[str(side)] = cost._asdict() | {"boxes": boxes}
    return results


def _write_repeated(pixels: np.ndarray, side: int, path: Path) -> None:
    below, right = (max(side - extent, 0) for extent in pixels.shape[:2])
    scene = cv2.copyMakeBorder(pixels[..., ::-1], 0, below, 0, right, cv2.BORDER_WRAP)
    cv2.imwrite(str(path), scene[:side, :side])
