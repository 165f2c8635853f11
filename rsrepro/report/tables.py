"""A report's tables, as text cells that a terminal, a notebook and a page all show."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

import pandas as pd

from rsrepro.papers.claims import Difference, Ratio, Tie
from rsrepro.report.report import Report
from rsrepro.report.verdicts import Finding
from rsrepro.training.record import Record

_LOST = "not in our copy of the paper"
METRICS = {
    "ap50": "AP50",
    "ap75": "AP75",
    "ap50_voc07": "AP50 (VOC07)",
    "ap75_voc07": "AP75 (VOC07)",
}


def scores(report: Report) -> pd.DataFrame:
    """Mean ± standard deviation over the seeds that learnt, and apart, the paper's figures."""
    rows = []
    for arm in report.arms:
        runs = [record for record in report.records if record.arm == arm]
        learnt = [record for record in runs if record.learnt]
        failed = f" ({len(runs) - len(learnt)} failed)" if len(learnt) < len(runs) else ""
        row = {"arm": arm, "seeds": f"{len(learnt)}{failed}"}
        for metric, name in METRICS.items():
            row[name] = _spread([record.scores[metric] for record in learnt])
        for metric, value in report.table.printed.get(arm, {}).items():
            if metric in METRICS:
                row[f"quoted {METRICS[metric]}"] = _LOST if math.isnan(value) else f"{value:.2f}"
        rows.append(row)
    return pd.DataFrame(rows).fillna("–")


def by_class(report: Report) -> pd.DataFrame:
    """AP50 of each class, and their mean."""
    voc07 = {f"{name} (VOC07)": metric for name, metric in _classes(report, "ap50_voc07").items()}
    return spreads(report, _classes(report, "ap50") | voc07)


def ap75_by_class(report: Report) -> pd.DataFrame:
    """AP75 of each class, and their mean."""
    return spreads(report, _classes(report, "ap75"))


def quoted_by_class(report: Report) -> pd.DataFrame:
    """Quoted from the paper, all but "recomputed", which is the mean of a row's classes."""
    rows = []
    for arm, printed in report.table.printed.items():
        classes = {k.removeprefix("ap50/"): v for k, v in printed.items() if k.startswith("ap50/")}
        values = classes | {"mean": printed["ap50"], "recomputed": fmean(classes.values())}
        rows.append({"arm": arm} | {name: f"{value:.2f}" for name, value in values.items()})
    return pd.DataFrame(rows)


def kappas(report: Report) -> pd.DataFrame:
    """Cohen's kappa, for boxes that score 0.3 or more."""
    frame = spreads(report, {"IoU 0.5": "kappa50", "IoU 0.75": "kappa75"})
    quoted = [report.table.printed.get(arm, {}).get("kappa50") for arm in report.arms]
    return frame.assign(**{"quoted, IoU 0.5": [f"{k:.2f}" if k else "–" for k in quoted]})


def anchors(report: Report) -> pd.DataFrame:
    """Anchors in pixels, and the mean over the training boxes of the IoU with the likest one."""
    rows = [
        (
            arms,
            ", ".join(f"{w:.0f}×{h:.0f}" for w, h in record.config["detector.anchors"]),
            f"{record.scores['anchor_iou']:.3f}",
        )
        for arms, record in report.anchor_sets.items()
    ]
    return pd.DataFrame(rows, columns=["arms", "anchors", "mean best IoU"])


def _classes(report: Report, metric: str) -> dict[str, str]:
    names = report.data["scored_classes"]
    return {name: f"{metric}/{name}" for name in names if len(names) > 1} | {"mean": metric}


def spreads(report: Report, columns: dict[str, str]) -> pd.DataFrame:
    """A row for each arm, and a column for each named metric."""

    def cell(arm: str, metric: str) -> str:
        runs = [r for r in report.records if r.arm == arm and metric in r.scores]
        return _spread([run.scores[metric] for run in runs if run.learnt]) if runs else "–"

    rows = [[arm, *(cell(arm, metric) for metric in columns.values())] for arm in report.arms]
    return pd.DataFrame(rows, columns=["arm", *columns])


def costs(report: Report) -> pd.DataFrame:
    """Multiply-adds are for one input. An image's time covers all its tiles, decoding and NMS."""
    rows = []
    for arm in report.arms:
        runs = [r for r in report.records if r.arm == arm and "image" in r.seconds]
        if runs:
            scores, side = runs[0].scores, runs[0].config["views.size"]
            printed = report.table.printed.get(arm, {})
            rows.append(
                {
                    "arm": arm,
                    "parameters": f"{scores['parameters']:,.0f}",
                    "megabytes": f"{scores['megabytes']:.2f}",
                    "quoted size": f"{printed['size']} M" if "size" in printed else None,
                    "multiply-adds": f"{scores['multiply_adds'] / 1e9:.3f} G at {side} px",
                    "ms an image": _spread([1000 * run.seconds["image"] for run in runs]),
                    "FPS": _spread([1 / run.seconds["image"] for run in runs]),
                    "quoted FPS": f"{printed['fps']}" if "fps" in printed else None,
                }
            )
    return pd.DataFrame(rows).dropna(axis=1, how="all").fillna("–")


def claims(report: Report) -> pd.DataFrame:
    """Each claim, with a 95% interval over seeds and test images."""
    frame = pd.DataFrame(map(claim_row, report.findings))
    return frame if report.table.printed else frame.drop(columns=["quoted", "quoted inside"])


def claim_row(finding: Finding) -> dict[str, str]:
    claim = finding.claim
    style = "+.2f" if isinstance(claim, Difference | Tie) else ".2f"
    unit = "×" if isinstance(claim, Ratio) else ""

    def shown(value: float | None) -> str:
        return "–" if value is None else f"{value:{style}}{unit}"

    remark = finding.reason
    if finding.detectable is not None:
        remark = f"could have shown {finding.detectable:.2f}{unit}"
    return {
        "claim": claim.text,
        "verdict": f"{finding.verdict} ({remark})" if remark else finding.verdict,
        "quoted": shown(finding.printed),
        "measured": shown(finding.measured),
        "95% interval": "–"
        if finding.low is None
        else f"{shown(finding.low)} to {shown(finding.high)}",
        "quoted inside": {True: "yes", False: "no", None: "–"}[finding.printed_inside],
    }


def departures(report: Report) -> pd.DataFrame:
    rows = [(name, *map(_setting, pair)) for name, pair in report.departures.items()]
    if not report.on_papers_data:
        ours = report.data["name"] + (", whole" if report.data["whole"] else "")
        rows.insert(0, ("data", f"{report.table.datasets[0]}, whole", ours))
    return pd.DataFrame(rows, columns=["setting", "at paper scale", "here"])


def arm_changes(report: Report) -> pd.DataFrame:
    """How each arm differs from the one that its first claim names, or else from the baseline."""
    changes = {record.arm: record.context["changes"] for record in report.records}
    base = {name: pair[0] for changed in changes.values() for name, pair in changed.items()}
    settings = {arm: base | {k: pair[1] for k, pair in own.items()} for arm, own in changes.items()}
    compared = [c for c in report.table.claims if isinstance(c, Difference) and c.other in changes]
    first = next((r.arm for r in report.records if r.context["position"] == 0), "baseline")
    rows = []
    for arm, own in settings.items():
        other = next(
            (claim.other for claim in compared if claim.arm == arm and arm != first), first
        )
        changed = {k: (v, own[k]) for k, v in settings.get(other, base).items() if own[k] != v}
        for name, pair in changed.items():
            # Of a part that is swapped, show only the settings that both kinds have.
            if None not in pair or not name.startswith(tuple(f"{part}." for part in changed)):
                rows.append((arm, other, name, *map(_setting, pair)))
    return pd.DataFrame(rows, columns=["arm", "differs from", "setting", "there", "here"])


def runs(records: Sequence[Record]) -> pd.DataFrame:
    """Each run, and where it was made."""
    return pd.DataFrame(
        {
            "arm": record.arm,
            "seed": str(record.seed),
            "AP50": f"{record.scores['ap50']:.2f}" + ("" if record.learnt else " (failed)"),
            "AP75": f"{record.scores['ap75']:.2f}",
            "training": f"{record.seconds['train']:.0f} s",
            "hardware": record.machine
            + (f", batches in {record.batch_pieces} pieces" if record.batch_pieces > 1 else ""),
            "torch": record.versions["torch"],
            "commit": record.commit or "–",
            "training code": record.code,
            "date": record.finished[:10],
        }
        for record in records
    )


def _spread(values: list[float]) -> str:
    if not values:
        return "failed"
    return f"{fmean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")


def _setting(value: Any) -> str:
    return "not set" if value is None else str(value)
