"""Measuring functions and commands."""

import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from rsrepro.errors import InputError


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median of some calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def isolated[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call in a new process, so that neither side inherits the other's threads or allocator."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def command(program: str, *arguments: object) -> Cost:
    """The wall time and peak memory of one of this environment's programs."""
    words = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    # A child's peak counts the parent that it was forked from, so that parent must be small.
    go_between = [sys.executable, "-m", __name__, *words]
    finished = subprocess.run(go_between, stdout=subprocess.PIPE, check=False)
    if finished.returncode:
        raise InputError(f"This command failed: {' '.join(words)}")
    return Cost(*map(float, finished.stdout.split()))


if __name__ == "__main__":
    start = time.perf_counter()
    subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024) / 1e9)
