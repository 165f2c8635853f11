"""Judging a claim from records. docs/evidence.md states the rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, assert_never

import numpy as np

from rsrepro.papers.claims import Claim, Count, Difference, Ratio, Score, Tie
from rsrepro.report.intervals import MIN_SEEDS, interval
from rsrepro.training.record import Record

Standing = Literal["replication", "indicative", "demo"]
Verdict = Literal["supported", "contradicted", "inconclusive", "no verdict"]
TIMES = ("fps", "full_size_ms")


@dataclass(frozen=True)
class Finding:
    """`detectable` is the smallest difference, or ratio, that the runs could have shown."""

    claim: Claim
    by_seed: tuple[float, ...] = ()
    verdict: Verdict = "no verdict"
    reason: str = ""
    measured: float | None = None
    low: float | None = None
    high: float | None = None
    detectable: float | None = None

    @property
    def printed(self) -> float | None:
        return None if isinstance(self.claim, Tie) else self.claim.printed

    @property
    def is_in_ap(self) -> bool:
        """Whether it is a difference in points of AP."""
        return isinstance(self.claim, Difference | Tie) and self.claim.metric.startswith("ap")

    @property
    def printed_inside(self) -> bool | None:
        if self.printed is None or self.low is None or self.high is None:
            return None
        return self.low <= self.printed <= self.high


def judge(claim: Claim, records: Sequence[Record], standing: Standing) -> Finding:
    arms = [claim.arm] if isinstance(claim, Score) or not claim.other else [claim.arm, claim.other]
    usable = {(r.arm, r.seed): r for r in records if r.learnt and claim.metric in r.scores}
    seeds = sorted({seed for _, seed in usable if all((arm, seed) in usable for arm in arms)})
    if not seeds and not usable and {r.arm for r in records if r.learnt} >= set(arms):
        return Finding(claim, reason=f"these runs have no {claim.metric}")
    if not seeds:
        return Finding(claim, reason=f"needs runs of {' and '.join(arms)} that learnt")
    if claim.metric in TIMES:
        seeds = [seed for seed in seeds if len({usable[arm, seed].machine for arm in arms}) == 1]
        if not seeds:
            return Finding(claim, reason="needs both arms timed on the same hardware")

    def combined(values: list[list[object]]) -> np.ndarray:
        """Arms are compared seed by seed, and resample by resample; ratios as logarithms."""
        by_arm = np.array(values, dtype=float)
        by_arm = np.log(by_arm) if isinstance(claim, Ratio) else by_arm
        return by_arm[0] - by_arm[1:].sum(axis=0)

    def shown(value: float) -> float:
        value /= claim.unit if isinstance(claim, Count) else 1
        return float(np.exp(value) if isinstance(claim, Ratio) else value)

    runs = [[usable[arm, seed] for seed in seeds] for arm in arms]
    by_seed = combined([[run.scores[claim.metric] for run in arm] for arm in runs])
    measured = shown(by_seed.mean())
    finding = Finding(claim, tuple(map(shown, by_seed)), measured=measured)
    if standing == "demo":
        return replace(finding, reason="a demo")
    if isinstance(claim, Score) and standing != "replication":
        return replace(finding, reason="needs a replication")
    if isinstance(claim, Count):
        return replace(finding, verdict=_verdict(claim, measured, measured))
    if len(seeds) < MIN_SEEDS:
        return replace(finding, reason=f"needs {MIN_SEEDS} seeds")

    resampled = None
    if claim.metric in runs[0][0].resamples:
        resampled = combined([[run.resamples[claim.metric] for run in arm] for arm in runs])
    span = interval(by_seed, resampled)
    low, high = shown(span.low), shown(span.high)
    verdict = _verdict(claim, low, high)
    detectable = shown(span.half_width) if verdict == "inconclusive" else None
    return replace(finding, verdict=verdict, low=low, high=high, detectable=detectable)


def _verdict(claim: Claim, low: float, high: float) -> Verdict:
    """Supported if the interval lies where the claim is true; contradicted if wholly outside."""
    match claim:
        case Difference():
            true_from, true_to = (0, np.inf) if (claim.printed or claim.sign) > 0 else (-np.inf, 0)
        case Ratio():
            true_from, true_to = (1, np.inf) if claim.printed > 1 else (-np.inf, 1)
        case Tie():
            true_from, true_to = -claim.margin, claim.margin
        case Count():
            return "supported" if abs(low - claim.printed) <= claim.margin else "contradicted"
        case Score():
            true_from, true_to = claim.printed - claim.margin, np.inf
        case _:
            assert_never(claim)
    if true_from < low and high < true_to:
        return "supported"
    return "contradicted" if high < true_from or low > true_to else "inconclusive"
