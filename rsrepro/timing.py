"""Timing a table's finished runs side by side, since a machine's speed drifts while they train."""

from collections.abc import Sequence

from rsrepro.training.probes import seconds_an_image
from rsrepro.training.record import Record
from rsrepro.training.run import Run, Runner

_ROUNDS = 3


def timed_in_turn(runs: Sequence[Run], runner: Runner) -> list[tuple[Run, Record]]:
    """Time each run again in every round, and put its best round in its record.

    Whatever else the machine does can only slow a round. Runs from other hardware are left alone.
    """
    images, here = runner.dataset.split("test"), runner.hardware.describe()
    timed = [
        (run, record)
        for run in runs
        if "image" in (record := Record.load(run.record)).seconds
        and here.items() <= record.hardware.items()
    ]
    rounds = [
        [seconds_an_image(runner.predictor(run), images) for run, _ in timed]
        for _ in range(_ROUNDS)
    ]
    for (run, record), times in zip(timed, zip(*rounds, strict=True), strict=True):
        record.set_time_an_image(min(times))
        record.save(run.record)
    return timed
