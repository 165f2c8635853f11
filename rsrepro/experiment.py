"""What a table's notebook calls: get the data, run the arms, publish the report."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from rsrepro.data.dataset import Dataset
from rsrepro.data.readers.layouts import locate, read_dataset
from rsrepro.data.readers.task1 import task1_files
from rsrepro.data.splits import for_validation, sample, with_test_split, without_leaks
from rsrepro.data.tiled_scenes import scenes_of, tiled
from rsrepro.errors import InputError, OutOfTimeError, RunFailedError
from rsrepro.files import check_writable
from rsrepro.metrics.evaluate import match_files
from rsrepro.metrics.scores import named_scores
from rsrepro.papers.claims import Table
from rsrepro.report import pages, pictures, publish, style
from rsrepro.report.report import Report, record_files
from rsrepro.settings import Settings, project_path
from rsrepro.training import jobs
from rsrepro.training.arm import Arm
from rsrepro.training.forecast import forecast
from rsrepro.training.hardware import Hardware
from rsrepro.training.predict import Predictor
from rsrepro.training.probes import activation, at_full_size
from rsrepro.training.provenance import differences
from rsrepro.training.run import Run, Runner
from rsrepro.training.timing import timed_in_turn


def _own_hardware(settings: Settings) -> Hardware:
    if settings.cluster == "slurm":  # This process then only draws, maybe on a login node.
        return Hardware.choose("cpu")
    hardware = Hardware.choose(settings.device, settings.gpus)
    is_unasked = not hardware.on_gpu and settings.device == "auto" and not settings.cluster
    if settings.scale == "paper" and is_unasked:
        raise InputError(
            "SCALE=paper needs a GPU, and PyTorch finds none here. Use SCALE=laptop, send the runs "
            "to a cluster with CLUSTER=slurm, or give DEVICE=cpu to train for weeks."
        )
    return hardware


class Experiment:
    """A table under some settings. `dataset` is its data, and `baseline` the arm to vary."""

    def __init__(self, table: Table, settings: Settings) -> None:
        deadline = time.time() + (settings.time_limit or math.inf)
        self.table, self.settings = table, settings
        hardware = _own_hardware(settings)
        from_scratch = str(settings.weights).lower() == "none" and settings.weights is not None
        weights = project_path(settings.weights) if settings.weights and not from_scratch else None
        if weights and not weights.is_file():
            raise InputError(f"{weights}: no such file. Give WEIGHTS a weights file, or none.")

        self._as_read = self._find_data()
        self.dataset = self._prepare(self._as_read)
        self.baseline = table.recipe(settings.scale, self.dataset)
        if settings.weights:
            self.baseline = replace(self.baseline, pretrained=not from_scratch)
        if weights:  # They fit no narrowed backbone.
            detector: Any = self.baseline.detector
            whole = at_full_size(detector.backbone)
            self.baseline = self.baseline.with_detector(self.baseline.name, backbone=whole)
        is_demo = self.dataset.generated or settings.scale == "smoke"
        self.seeds: list[int] = settings.seeds or ([0] if is_demo else [0, 1, 2])

        place = f"{table.target}/{self.dataset.name}-{settings.scale}"
        self.results = project_path(settings.results)
        self.folder = self.results / place
        runs = project_path(settings.runs) / place
        self._runner = Runner(self.dataset, runs, hardware, weights, deadline)
        self._runs: list[Run] = []

    def _find_data(self) -> Dataset:
        wanted = self.table.layouts
        if self.settings.data:
            return read_dataset(project_path(self.settings.data), wanted)
        default = project_path("data")
        if default.is_dir() and any(layout in wanted for layout, _ in locate(default)):
            return read_dataset(default, wanted)
        print(f"No {' or '.join(wanted)} in data/ and no DATA given: using generated scenes.")
        is_smoke = self.settings.scale == "smoke"  # Planning hundreds of scenes takes seconds.
        return self.table.generate(*self.table.smoke_images) if is_smoke else self.table.generate()

    def _prepare(self, dataset: Dataset) -> Dataset:
        dataset = without_leaks(self.table.narrow(with_test_split(dataset)))
        if self.settings.validate:
            dataset = for_validation(dataset)
        if self.settings.scale == "smoke":
            dataset = sample(dataset, *self.table.smoke_images)
        if self.table.tiling:  # After every split, so that tiles follow their scene.
            used = {split: dataset.split(split) for split in ("train", "test")}
            cache = project_path(self.settings.runs) / "tiles"
            self._scenes = used["train"]
            dataset = tiled(replace(dataset, splits=used), self.table.tiling, cache)
        for split in ("train", "test"):
            if not len(dataset.rectangles(split)):
                raise InputError(f"{dataset.name}: its {split} images hold no objects. Label some.")
        train, test = len(dataset.split("train")), len(dataset.split("test"))
        print(f"{dataset.name}: {train} training and {test} test images.", *dataset.notes)
        return dataset

    def run(self, *arms: Arm) -> Report:
        """Train the arms that the settings select, and publish them. The first is the baseline."""
        names = [arm.name for arm in arms]
        if len(set(names)) < len(names):
            raise InputError(f"Two arms share a name: {', '.join(names)}. Give each its own.")
        chosen = self.settings.arms or names
        for unknown in set(chosen) - set(names):
            raise InputError(f"No arm is named {unknown!r}. The arms are: {', '.join(names)}.")
        check_writable(self.folder if self.folder.is_dir() else self.results)
        # Seed by seed, so that a table that is cut short still compares its arms.
        self._runner.arms = [arm for arm in arms if arm.name in chosen]
        planned = [self._runner.plan(a, seed) for seed in self.seeds for a in self._runner.arms]
        if self.settings.scale != "smoke":
            forecast(planned, self._runner, self.settings)
        try:
            self._complete(planned, arms)
        except OutOfTimeError, RunFailedError:
            if record_files(self.folder):
                publish.rebuild(self.results, only=self.folder)
                print(f"Report of the finished runs: {self.folder / 'README.md'}")
            raise
        self._runs = planned
        report = Report.load(self.folder)
        for name, shown in self.table.pictures.items():
            style.save(getattr(self, name)(*shown), pages.picture_path(report, name))
        publish.rebuild(self.results, only=self.folder)
        print(f"\n{pages.summary(report)}")
        return report

    def _complete(self, planned: Sequence[Run], arms: Sequence[Arm]) -> None:
        """Publish each run as it ends. One that fails does not stop the others."""
        runs, runner, failures = {run.title: run for run in planned}, self._runner, []
        departures = differences(self.table.paper_recipe(self.dataset), arms[0])
        contexts = {
            arm.name: {
                "scale": self.settings.scale,
                "position": position,
                "departures": departures,
                "changes": differences(arms[0], arm),
            }
            for position, arm in enumerate(arms)
        }
        reused = {title: runner.complete(run) for title, run in runs.items() if run.is_finished}
        works = {t: partial(Runner.complete, run=run) for t, run in runs.items() if t not in reused}
        for title, outcome in chain(reused.items(), jobs.outcomes(works, runner, self.settings)):
            run = runs[title]
            if isinstance(outcome, RunFailedError):
                print(f"{title}: failed", flush=True)
                failures.append(str(outcome))
                publish.add_failure(self.folder, run.arm.name, run.seed)
                continue
            print(f"{title}: AP50 {outcome.scores['ap50']:.2f}, AP75 {outcome.scores['ap75']:.2f}")
            publish.add_record(self.folder, outcome, contexts[run.arm.name])
        if failures:
            raise RunFailedError(
                f"{len(failures)} of {len(runs)} runs failed. {' '.join(failures)}"
            )
        if works and self.settings.scale != "smoke" and self.settings.cluster != "slurm":
            for run, record in timed_in_turn(planned, runner):
                publish.add_record(self.folder, record, contexts[run.arm.name])

    def score_files(self, folders: str | Sequence[str] | None) -> dict[str, dict[str, float]]:
        """Other detectors' scores on the test images, from folders of Task 1 files."""
        scores = {}
        for folder in [folders] if isinstance(folders, str | Path) else folders or []:
            files, difficult = task1_files(project_path(folder)), self.baseline.testing.difficult
            matches, _ = match_files(files, self.dataset.split("test"), self._as_read, difficult)
            scores[str(folder)] = {name: ap.item() for name, ap in named_scores(matches).items()}
        return scores

    def detections(self, *arm_names: str) -> Figure:
        """Truth and detections on a few test images."""
        images = pictures.spread_of(self.dataset.split("test"))
        pixels = [image.pixels() for image in images]
        found = {arm: list(one.many(pixels)) for arm, one in self._predictors(arm_names).items()}
        return pictures.side_by_side(images, found)

    def tiles(self) -> Figure:
        """A training scene that takes several tiles, and the most crowded of them."""
        images = self.dataset.split("train")
        groups = [list(tiles) for _, tiles in groupby(images, lambda image: scenes_of([image]))]
        scene, tiles = max(
            zip(self._scenes, groups, strict=True),
            key=lambda pair: (1 < len(pair[1]) <= 9, len(pair[0].classes)),
        )
        return pictures.tiling(scene, tiles)

    def backbone_output(self, *arm_names: str) -> Figure:
        """The backbone's output on a test image with the median number of objects."""
        image = pictures.spread_of(self.dataset.split("test"))[0]
        pixels = image.pixels()
        maps = {arm: activation(one, pixels) for arm, one in self._predictors(arm_names).items()}
        return pictures.activations(image, maps)

    def _predictors(self, arm_names: Sequence[str]) -> dict[str, Predictor]:
        """Of the first seed: the named arms that ran or, if none did, the first two that did."""
        if not self._runs:
            raise InputError("There are no runs to draw. Let `experiment.run` finish first.")
        first = [run for run in self._runs if run.seed == self.seeds[0]]
        runs = [run for run in first if run.arm.name in arm_names] or first[:2]
        return {run.arm.name: self._runner.predictor(run) for run in runs}
