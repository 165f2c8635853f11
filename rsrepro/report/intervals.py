"""A 95% interval that covers both the seeds and the choice of test images."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

MIN_SEEDS = 3


class Interval(NamedTuple):
    mean: float
    half_width: float

    @property
    def low(self) -> float:
        return self.mean - self.half_width

    @property
    def high(self) -> float:
        return self.mean + self.half_width


def interval(by_seed: np.ndarray, resampled: np.ndarray | None = None) -> Interval:
    """From a figure for each seed, (S,), and the same on resamples of the test images, (S, R).

    The seeds give Student's interval and the resamples a normal one; their half-widths add in
    squares. Pooling the two variances under one t, as Welch would, is narrower, but trusts three
    seeds too much whenever they happen to agree.
    """
    seeds = len(by_seed)
    from_seeds = stdtrit(seeds - 1, 0.975) * by_seed.std(ddof=1) / np.sqrt(seeds)
    from_images = 0 if resampled is None else ndtri(0.975) * np.nanstd(resampled.mean(0), ddof=1)
    return Interval(float(by_seed.mean()), float(np.hypot(from_seeds, from_images)))
