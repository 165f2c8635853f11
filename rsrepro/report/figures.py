"""The figures of every table. The first line of each docstring is its caption on the page."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsrepro.report.report import Report
from rsrepro.report.style import PALETTE, arm_colours, panels
from rsrepro.report.verdicts import Finding

_THRESHOLDS = {"ap50": "IoU above 0.5", "ap75": "IoU above 0.75"}
_DOTS: dict[str, Any] = {"marker": "o", "markersize": 2.5, "linestyle": "", "color": "0.15"}


def differences(report: Report) -> Figure:
    """Each claimed difference: ours for each seed and as a 95% interval, beside the quoted one."""
    findings = [finding for finding in report.findings if finding.is_in_ap and finding.by_seed]
    with panels(1, size=(8.4, 1.3 + 0.5 * len(findings))) as (figure, (axes,)):
        for row, finding in enumerate(findings):
            draw_finding(axes, row, finding)
        label_findings(axes, findings)
        axes.set_xlabel("difference (points of AP)")
        key_once(figure)
    return figure


def draw_finding(
    axes: Axes, row: int, finding: Finding, place: Callable[[Any], Any] = lambda value: value
) -> None:
    """`place` takes its values to the axis."""
    seeds = np.array(finding.by_seed)
    axes.plot(place(seeds), np.full(len(seeds), row + 0.25), "|", color="0.3", label="one seed")
    if finding.low is not None:
        span = place(np.array([finding.low, finding.high]))
        axes.plot(span, [row, row], color=PALETTE[0], linewidth=2.5, label="95% interval")
    if finding.printed is not None:
        axes.plot(place(finding.printed), row, "D", color=PALETTE[3], label="quoted")
    axes.plot(place(finding.measured), row, "o", color=PALETTE[0], label="measured")


def label_findings(axes: Axes, findings: Sequence[Finding]) -> None:
    axes.axvline(0, color="0.4", linewidth=1)
    axes.set_yticks(range(len(findings)), [finding.claim.text for finding in findings])
    axes.set_ylim(max(len(findings), 1) - 0.4, -0.5)


def key_once(figure: Figure) -> None:
    drawn: list[Any] = [mark for axes in figure.axes for mark in (*axes.lines, *axes.containers)]
    marks = {mark.get_label(): mark for mark in drawn}
    if shown := [mark for label, mark in marks.items() if not str(label).startswith("_")]:
        figure.legend(handles=shown, loc="outside upper right", ncols=4, frameon=False)


def loss_curves(report: Report) -> Figure:
    """Training losses with their weights, so an arm that changes a weight also moves its curve."""
    terms = dict.fromkeys(name for r in report.records for name in r.curves["loss"] if name != "x")
    return _losses(report, list(terms))


def four_losses(report: Report) -> Figure:
    """CenterNet's training losses with their weights, as means over its two stacks."""
    centernets = [record for record in report.records if "total" in record.curves["loss"]]
    return _losses(replace(report, records=centernets), ["total", "heatmap", "size", "offset"])


def _losses(report: Report, terms: list[str]) -> Figure:
    with panels(2, (len(terms) + 1) // 2, size=(4.2, 2.7)) as (figure, axes):
        for panel, term in zip(axes, terms, strict=False):
            seed_lines(panel, report, "loss", term)
            panel.set(xlabel="step", ylabel=f"{term} loss", ylim=(0, None))
        for spare in axes[len(terms) :]:
            spare.remove()
        if report.records:
            axes[0].legend()
    return figure


def precision_recall(report: Report) -> Figure:
    """Interpolated precision against recall. Thin lines are seeds; thick ones are their means."""
    with panels(2, size=(4.2, 3.6)) as (figure, axes):
        for panel, (metric, title) in zip(axes, _THRESHOLDS.items(), strict=True):
            seed_lines(panel, report, "precision_recall", metric)
            panel.set(title=title, xlabel="recall (%)", ylabel="precision (%)", ylim=(0, 102))
        key_once(figure)
    return figure


def ap_by_iou(report: Report) -> Figure:
    """All-point AP as the IoU that a match needs is raised."""
    with panels(1, size=(6, 3.5)) as (figure, (axes,)):
        seed_lines(axes, report, "ap_by_iou", "ap")
        axes.set(xlabel="IoU threshold", ylabel="AP (%)", ylim=(0, 100))
        axes.legend()
    return figure


def ap_by_aspect(report: Report) -> Figure:
    """All-point AP by the objects' length over width. Dots are seeds; bars are their means."""
    return ap_in_bands(report, "ap_by_aspect", "aspect ratio")


def ap_in_bands(report: Report, curve: str, banded_by: str) -> Figure:
    frame = pd.concat(
        pd.DataFrame(seed).assign(arm=arm)
        for arm, seeds in report.curves(curve).items()
        for seed in seeds
    ).astype(dict.fromkeys(_THRESHOLDS, float))
    frame = frame[frame["objects"] > 0].reset_index()
    frame["band"] = frame["x"] + "\n(" + frame["objects"].astype(str) + ")"
    with panels(2, size=(4.2, 3.9)) as (figure, axes):
        for panel, (metric, title) in zip(axes, _THRESHOLDS.items(), strict=True):
            grouped_bars(panel, report, frame, "band", metric)
            panel.set(title=title, xlabel=f"{banded_by} (objects)", ylabel="AP (%)", ylim=(0, 100))
        key_once(figure)
    return figure


def grouped_bars(axes: Axes, report: Report, frame: pd.DataFrame, group: str, value: str) -> None:
    """A bar for each arm in each group, with a dot for each of the frame's rows."""
    groups, arms = pd.Index(frame[group].unique()), frame.groupby("arm", sort=False)
    width, colours = 0.8 / max(len(arms), 1), arm_colours(report.arms)
    for place, (arm, rows) in enumerate(arms):
        x = groups.get_indexer(rows[group]) - 0.4 + (place + 0.5) * width
        means = rows[value].groupby(x).mean()
        axes.bar(means.index, means, width, color=colours[arm], edgecolor="white", label=arm)
        axes.plot(x, rows[value], **_DOTS)
    axes.set_xticks(range(len(groups)), groups)
    axes.xaxis.grid(False)


def scores_by_arm(report: Report) -> Figure:
    """All-point AP of each arm. Dots are seeds; bars are their means."""
    with panels(2, size=(4.2, 1 + 0.3 * len(report.arms)), sharey=True) as (figure, axes):
        for panel, (metric, title) in zip(axes, _THRESHOLDS.items(), strict=True):
            seed_bars(panel, report, metric)
            panel.set(title=title, xlabel="AP (%)", xlim=(0, 100))
    return figure


def seed_bars(axes: Axes, report: Report, metric: str) -> None:
    """A run that failed is a dot, and no part of its arm's bar."""
    frame = pd.DataFrame(
        [(report.arms.index(r.arm), r.scores.get(metric), r.learnt) for r in report.records],
        columns=["row", "score", "learnt"],
    ).astype({"score": float})
    means = frame[frame["learnt"]].groupby("row")["score"].mean()
    axes.barh(means.index, means, color=PALETTE[9])
    axes.plot(frame["score"], frame["row"], **_DOTS)
    axes.set_yticks(range(len(report.arms)), report.arms)
    axes.set_ylim(len(report.arms) - 0.5, -0.5)
    axes.yaxis.grid(False)


def seed_lines(
    axes: Axes, report: Report, curve: str, series: str, arms: Iterable[str] | None = None
) -> None:
    colours = arm_colours(report.arms)
    for arm in report.arms if arms is None else arms:
        colour = colours[arm]
        records = [r for r in report.records if r.arm == arm and series in r.curves.get(curve, {})]
        for record in records:
            values, style = record.curves[curve], "-" if record.learnt else ":"
            axes.plot(values["x"], values[series], style, color=colour, linewidth=0.7, alpha=0.6)
        if learnt := [record.curves[curve] for record in records if record.learnt]:
            mean = pd.DataFrame([values[series] for values in learnt], dtype=float).mean()
            axes.plot(learnt[0]["x"], mean, color=colour, linewidth=2, label=arm)
        elif records:
            axes.plot([], [], ":", color=colour, label=f"{arm} (failed)")
