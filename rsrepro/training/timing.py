"""Timing a table's finished runs side by side, since a machine's speed drifts while they train."""

from collections.abc import Callable, Sequence

from rsrepro.training.probes import seconds_an_image, seconds_at_full_size, untrained_at_full_size
from rsrepro.training.record import Record
from rsrepro.training.run import Run, Runner

_ROUNDS = 3
_FULL_SIZE_ROUNDS = 2  # A pass takes seconds on a CPU.


def timed_in_turn(runs: Sequence[Run], runner: Runner) -> list[tuple[Run, Record]]:
    """Time the runs again, and put the times in their records. Those from other hardware stay."""
    images, here = runner.dataset.split("test"), runner.hardware.describe()
    loaded = [(run, Record.load(run.record)) for run in runs]
    timed = [(run, record) for run, record in loaded if here.items() <= record.hardware.items()]

    def as_trained(run: Run) -> float:
        return seconds_an_image(runner.predictor(run), images)

    def at_full_size(run: Run) -> float:
        whole, _ = untrained_at_full_size(run.arm, len(runner.dataset.classes), runner.hardware)
        return seconds_at_full_size(whole, images[0])

    wanted = [(run, record) for run, record in timed if "image" in record.seconds]
    for record, seconds in _best_rounds(wanted, as_trained, _ROUNDS):
        record.set_time_an_image(seconds)
    wanted = [(run, record) for run, record in timed if "full_size_ms" in record.scores]
    for record, seconds in _best_rounds(wanted, at_full_size, _FULL_SIZE_ROUNDS):
        record.set_time_at_full_size(seconds)
    for run, record in timed:
        record.save(run.record)
    return timed


def _best_rounds(
    timed: Sequence[tuple[Run, Record]], seconds: Callable[[Run], float], rounds: int
) -> list[tuple[Record, float]]:
    """Whatever else the machine does can only slow a round."""
    times = [[seconds(run) for run, _ in timed] for _ in range(rounds)]
    return [(record, min(own)) for (_, record), *own in zip(timed, *times, strict=True)]
