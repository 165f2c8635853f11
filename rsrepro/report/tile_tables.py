"""Tables for a paper that scores tiles of large scenes. A docstring's first line is its caption."""

import pandas as pd

from rsrepro.metrics.coco import FIGURES
from rsrepro.report.report import Report
from rsrepro.report.tables import spreads


def tiles_and_scenes(report: Report) -> pd.DataFrame:
    """AP on tiles and on merged scenes. A common class has 100 training objects or more."""
    frame = spreads(
        report,
        {
            "AP50, tiles": "ap50",
            "common classes": "ap50_common",
            "AP50, scenes": "ap50_scenes",
            "AP75, tiles": "ap75",
            "AP75, scenes": "ap75_scenes",
        },
    )
    objects = report.data["objects"]["test"]
    lost = {record.arm: record.scores.get("out_of_reach") for record in report.records}
    frame["objects beyond the cap on boxes"] = [
        "–" if count is None else f"{count:,.0f} of {objects:,}" for count in lost.values()
    ]
    return frame


def coco_figures(report: Report) -> pd.DataFrame:
    """COCO's twelve figures on tiles, from pycocotools. Small is under 32² px, large over 96²."""
    names = {name: name[:2].upper() + name[2:].replace("_", " ") for name in FIGURES}
    return _by_arm(spreads(report, {shown: f"coco/{name}" for name, shown in names.items()}))


def class_counts(report: Report) -> pd.DataFrame:
    """AP50 of each class on tiles, beside its objects in the training and test scenes."""
    names = report.data["classes"]
    frame = _by_arm(spreads(report, {n: f"ap50/{n}" if names[1:] else "ap50" for n in names}))
    for seeds in list(report.curves("objects").values())[:1]:
        frame.insert(1, "training objects", seeds[0]["train"])
        frame.insert(2, "test objects", seeds[0]["test"])
    return frame


def full_size(report: Report) -> pd.DataFrame:
    """Each network at the paper's size, untrained, on one input of 512 px that yields no box."""
    rows = []
    for arm in report.arms:
        runs = [r.scores for r in report.records if r.arm == arm and "full_size_ms" in r.scores]
        if runs:
            times = ", ".join(f"{run['full_size_ms']:,.0f}" for run in runs)
            parameters, work = runs[0]["full_size_parameters"], runs[0]["full_size_multiply_adds"]
            rows.append((arm, f"{parameters:,.0f}", f"{work / 1e9:.1f} G", times))
    return pd.DataFrame(rows, columns=["arm", "parameters", "multiply-adds", "ms, by seed"])


def _by_arm(frame: pd.DataFrame) -> pd.DataFrame:
    """A column for each arm, where there are too many metrics to lie side by side."""
    return frame.set_index("arm").T.rename_axis(index="", columns=None).reset_index()
