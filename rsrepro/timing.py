"""Timing a table's finished runs side by side, since a machine's speed drifts while they train."""

from collections.abc import Sequence

from rsrepro.training.probes import seconds_an_image, seconds_at_full_size, untrained_at_full_size
from rsrepro.training.record import Record
from rsrepro.training.run import Run, Runner

_ROUNDS = 3


def timed_in_turn(runs: Sequence[Run], runner: Runner) -> list[tuple[Run, Record]]:
    """Time the runs again, and put the times in their records. Those from other hardware stay."""
    here, loaded = runner.hardware.describe(), [(run, Record.load(run.record)) for run in runs]
    timed = [(run, record) for run, record in loaded if here.items() <= record.hardware.items()]
    _time_as_trained([pair for pair in timed if "image" in pair[1].seconds], runner)
    _time_at_full_size([pair for pair in timed if "full_size_ms" in pair[1].scores], runner)
    for run, record in timed:
        record.save(run.record)
    return timed


def _time_as_trained(timed: Sequence[tuple[Run, Record]], runner: Runner) -> None:
    """A run keeps its best round, since whatever else the machine does can only slow one."""
    images = runner.dataset.split("test")
    rounds = [
        [seconds_an_image(runner.predictor(run), images) for run, _ in timed]
        for _ in range(_ROUNDS)
    ]
    for (_, record), times in zip(timed, zip(*rounds, strict=True), strict=True):
        record.set_time_an_image(min(times))


def _time_at_full_size(timed: Sequence[tuple[Run, Record]], runner: Runner) -> None:
    """One round, since a pass takes seconds on a CPU and each seed repeats it."""
    classes, image = len(runner.dataset.classes), runner.dataset.split("test")[0]
    for run, record in timed:
        whole, _ = untrained_at_full_size(run.arm, classes, runner.hardware)
        record.set_time_at_full_size(seconds_at_full_size(whole, image))
