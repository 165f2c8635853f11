"""What a table will cost, said before it starts."""

import shutil
from collections.abc import Sequence
from functools import partial

from rsrepro.errors import InputError
from rsrepro.settings import Settings
from rsrepro.training import checkpoint, jobs
from rsrepro.training.run import Run, Runner

_LEAST_SECONDS = 120  # A shorter time limit is better spent on training.
_WHILE_TRAINING = 5  # With two moments, twice over while it is replaced, less the final weights.


def forecast(runs: Sequence[Run], runner: Runner, settings: Settings) -> None:
    """Rehearse the unfinished runs where they will train, and stop now if they cannot finish."""
    left = [run for run in runs if not run.is_finished]
    has_begun = any(run.checkpoint.exists() for run in runs)
    if not left or (settings.time_limit and (has_begun or settings.time_limit < _LEAST_SECONDS)):
        return
    works = {"Checking the data and timing a few steps": partial(Runner.rehearse, runs=left)}
    if not settings.cluster:
        print(*works, flush=True)
    ((_, rehearsed),) = jobs.outcomes(works, runner, settings)
    if isinstance(rehearsed, Exception):
        raise rehearsed

    seconds, sizes, pieces = zip(*(rehearsed[run.arm.name] for run in left), strict=True)
    steps = [run.arm.schedule.steps - checkpoint.steps_done(run.checkpoint) for run in left]
    total = sum(count * each for count, each in zip(steps, seconds, strict=True))
    at_once = len(jobs.places(settings, runner.hardware, len(left)))
    needed = sum(sizes) + _WHILE_TRAINING * max(sizes) * at_once
    print(
        f"Runs to make: {len(left)} of {len(runs)}. Their training will take about "
        + (f"{total / 3600:,.0f} hours" if total > 7200 else f"{total / 60:.0f} minutes")
        + (f", shared among up to {at_once} jobs," if at_once > 1 else "")
        + f" and {needed / 1e9:.1f} GB of disk.",
        flush=True,
    )
    if max(pieces) > 1:
        print(f"A batch is cut into {max(pieces)} pieces, and BatchNorm sees one at a time.")
    runner.folder.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(runner.folder).free):
        raise InputError(f"{runner.folder}: only {free / 1e9:.1f} GB are free. Give another RUNS.")
