"""What the front page shows of all reports together."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsrepro.papers.claims import Count, Ratio, Score
from rsrepro.report.figures import draw_finding, key_once, label_findings
from rsrepro.report.report import Report
from rsrepro.report.style import panels
from rsrepro.report.tables import claim_row
from rsrepro.report.verdicts import Finding, Verdict

_ROW_INCHES, _PANEL_INCHES = 0.27, 1.0


def verdict_counts(report: Report) -> str:
    counts = Counter(finding.verdict for finding in report.findings)
    said = ", ".join(f"{counts[one]} {one}" for one in get_args(Verdict) if counts[one])
    return said.replace("no verdict", "with no verdict")


def of_papers(reports: Iterable[Report]) -> list[Report]:
    """Those that measured some claim of a paper on real data."""
    return [one for one in reports if one.table.printed and one.standing != "demo" and _shown(one)]


def _shown(report: Report) -> list[Finding]:
    """An absolute score says nothing of the paper's, unless it is from the same data and scale."""
    is_replication = report.standing == "replication"
    return [
        finding
        for finding in report.findings
        if finding.by_seed and (is_replication or not isinstance(finding.claim, Score))
    ]


def every_claim(reports: Sequence[Report]) -> Figure:
    """For each report, its differences in AP on one scale, and then its other claims."""
    groups = [
        (report, findings)
        for report in reports
        for is_in_ap in (True, False)
        if (findings := [one for one in _shown(report) if one.is_in_ap == is_in_ap])
    ]
    heights = [len(findings) for _, findings in groups]
    inches = _ROW_INCHES * sum(heights) / len(groups) + _PANEL_INCHES
    with panels(1, len(groups), size=(10, inches), height_ratios=heights) as (figure, all_axes):
        for axes, (report, findings) in zip(all_axes, groups, strict=True):
            title = f"{report.table.title} ({report.data['name']}, {report.standing})"
            axes.set_title(title, fontweight="bold", x=0.3)
            (_in_ap if findings[0].is_in_ap else _on_own_scales)(axes, findings)
            label_findings(axes, findings)
            verdicts = axes.secondary_yaxis("right")
            verdicts.set_yticks(range(len(findings)), list(map(_verdict, findings)))
            verdicts.tick_params(length=0)
        figure.set_layout_engine("constrained", h_pad=0.1)
        key_once(figure)
    return figure


def _in_ap(axes: Axes, findings: Sequence[Finding]) -> None:
    for row, finding in enumerate(findings):
        draw_finding(axes, row, finding)
    axes.set_xlabel("difference (points of AP)")


def _on_own_scales(axes: Axes, findings: Sequence[Finding]) -> None:
    for row, finding in enumerate(findings):
        draw_finding(axes, row, finding, _own_scale(finding))
    axes.set(xlim=(-1.1, 1.1), xticks=[], xlabel="each row on its own scale")


def _own_scale(finding: Finding) -> Callable[[Any], Any]:
    """From −1 to 1. At 0 is no difference, a ratio of 1, or the printed count or score."""
    claim = finding.claim

    def away(value: Any) -> Any:
        if isinstance(claim, Ratio):
            return np.log(value)
        return value - claim.printed if isinstance(claim, Count | Score) else value

    values = [*finding.by_seed, finding.low, finding.high, finding.printed]
    reach = max(abs(away(value)) for value in values if value is not None)
    # What lies well within its margin must not be stretched to the edge.
    reach = max(reach, 3 * claim.margin if isinstance(claim, Count | Score) else 0) or 1
    return lambda value: away(value) / reach


def _verdict(finding: Finding) -> str:
    measured = "" if finding.is_in_ap else f" ({claim_row(finding)['measured']})"
    return finding.verdict + measured
