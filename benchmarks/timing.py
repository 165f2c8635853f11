"""Measuring functions and commands."""

import multiprocessing
import os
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
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(words, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise InputError(f"This command failed: {' '.join(words)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - start, usage.ru_maxrss * unit / 1e9)
