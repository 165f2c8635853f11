"""Tables and figures that set unlike detectors side by side. A docstring opens with its caption."""

from collections.abc import Mapping
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from rsrepro.report.figures import key_once, seed_lines
from rsrepro.report.report import Report
from rsrepro.report.style import arm_colours, panels
from rsrepro.report.tables import METRICS, costs, spreads


def quoted(report: Report) -> pd.DataFrame:
    """Quoted from the paper, which took all but the last row from other papers."""
    columns, *rows = report.table.quoted
    return pd.DataFrame(rows, columns=columns)


def trained(report: Report, others: Mapping[str, Mapping[str, float]] = {}) -> pd.DataFrame:
    """Trained here, on one split and one number of crops. The fast arm draws them in its own way.

    `others` are further rows, from `Experiment.score_files`.
    """
    configs = {record.arm: record.config for record in report.records}.values()
    names = report.data["scored_classes"]
    metrics = {f"AP50, {name}": f"ap50/{name}" for name in names if names[1:]}
    metrics |= {name: metric for metric, name in METRICS.items()}
    frame = spreads(report, metrics)
    frame.insert(1, "backbone", [one["detector.backbone"] for one in configs])
    free = ["yes" if one["detector"] == "CenterNet" else "no" for one in configs]
    frame.insert(2, "anchor-free", free)
    frame.insert(3, "input", [f"{one['views.size']} px" for one in configs])
    spent = costs(report).reindex(columns=["arm", "parameters", "multiply-adds", "ms an image"])
    outside = [
        {"arm": f"{name} (from its files)"} | {k: f"{scores[v]:.2f}" for k, v in metrics.items()}
        for name, scores in others.items()
    ]
    rows = frame.merge(spent.astype({"arm": str}), "left").to_dict("records") + outside
    return pd.DataFrame(rows).fillna("–")


def by_subset(report: Report) -> pd.DataFrame:
    """AP50 on the set's lists of test images, and with every box enclosed in a horizontal one."""
    scored = dict.fromkeys(name for record in report.records for name in record.scores)
    subsets = {m.removeprefix("ap50_on/"): m for m in scored if m.startswith("ap50_on/")}
    return spreads(report, {"all": "ap50", **subsets, "enclosing boxes": "ap50_enclosing"})


def accuracy_and_speed(report: Report) -> Figure:
    """AP against images a second, one image at a time. Each dot is a seed that learnt."""
    with panels(2, size=(4.2, 3.6)) as (figure, axes):
        for panel, metric in zip(axes, ("ap50", "ap75"), strict=True):
            # Eight arms are too many to tell apart by colour alone.
            for (arm, colour), marker in zip(arm_colours(report.arms).items(), cycle("osD^vP*X")):
                runs = [r.scores for r in report.records if r.arm == arm and r.learnt]
                if points := [(run["fps"], run[metric]) for run in runs if "fps" in run]:
                    panel.plot(*zip(*points, strict=True), marker, color=colour, label=arm)
            panel.set(xlabel="images a second", ylabel=f"{METRICS[metric]} (%)", ylim=(0, 100))
            panel.set_xscale("log")  # One fast arm would crowd the others together.
            panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            panel.xaxis.set_major_formatter("{x:g}")
            panel.xaxis.set_minor_formatter("")
        key_once(figure)
    return figure


def angle_errors(report: Report) -> Figure:
    """The mean error in angle of found objects, by their true angle. 0° and 180° are horizontal."""
    backbones = {record.arm: record.config["detector.backbone"] for record in report.records}
    codes = [arm for arm in report.arms if backbones[arm] == backbones[report.arms[0]]]
    groups = {"on one network": codes, "other detectors": [a for a in backbones if a not in codes]}
    with panels(2, size=(4.2, 3.8), sharey=True) as (figure, axes):
        for panel, (title, arms) in zip(axes, groups.items(), strict=True):
            seed_lines(panel, report, "angle_error", "degrees", arms)
            panel.set(title=title, xlabel="true angle of the long side (°)")
            panel.set_xticks(range(0, 181, 45))
        axes[0].set(ylabel="error (°)", ylim=(0, None))
        key_once(figure)
    return figure
