"""docs/speed.md and its plot, as a function of the kept measurements."""

import json
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rsrepro.files import write_text
from rsrepro.report import style
from rsrepro.training.record import LEARNT_AP50

MEASUREMENTS = Path(__file__).with_name("measurements.json")
PAGE = Path(__file__).parents[1] / "docs/speed.md"
_SIDES = {
    "peer": "Ultralytics, from scratch",
    "scratch": "rsrepro, from scratch",
    "imagenet": "rsrepro, from ImageNet",
}
_RACES = ("sixth", "ten", "hour")


def measurements() -> dict[str, Any]:
    """By part, then by seed or, for `step`, by precision."""
    return json.loads(MEASUREMENTS.read_bytes()) if MEASUREMENTS.exists() else {}


def text() -> str:
    kept = measurements()

    def values(part: str, *path: str) -> list[Any]:
        found = list(kept[part].values())
        for key in path:
            found = [one[key] for one in found]
        return found

    def spread(*path: str) -> str:
        seeds = values(*path)
        return f"{fmean(seeds):.1f}" + (f" ± {stdev(seeds):.1f}" if len(seeds) > 1 else "")

    templates = Environment(
        loader=FileSystemLoader(MEASUREMENTS.parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {
        "met": lambda holds: "yes" if holds else "**no**",
        "f": lambda value, decimals=1: f"{value:,.{decimals}f}",
    }
    return templates.get_template("speed.md").render(
        kept=kept,
        least_ap50=LEARNT_AP50,
        sides=_SIDES,
        spread=spread,
        learnt=lambda *path: min(values(*path, "ap50")) >= LEARNT_AP50,
        mean=lambda *path: fmean(values(*path)),
    )


def write() -> None:
    write_text(PAGE, text())
    races = [list(seeds.values()) for part, seeds in measurements().items() if part in _RACES]
    if races:
        _plot(races)
    print(PAGE)


def _plot(races: list[list[dict[str, Any]]]) -> None:
    with style.panels(2, size=(4.2, 3.6)) as (figure, axes):
        for panel, metric in zip(axes, ("ap50", "ap75"), strict=True):
            for (side, label), colour in zip(_SIDES.items(), style.PALETTE, strict=False):
                means = []
                for seeds in (seeds for seeds in races if side in seeds[0]):
                    points = [(run[side]["seconds"] / 60, run[side][metric]) for run in seeds]
                    panel.plot(*zip(*points, strict=True), "_", color=colour)
                    means.append(tuple(map(fmean, zip(*points, strict=True))))
                if means:
                    panel.plot(*zip(*sorted(means), strict=True), "o-", color=colour, label=label)
            panel.set(xscale="log", xlabel="minutes of training", ylabel=f"{metric.upper()} (%)")
            panel.set_xticks([1, 2, 5, 10, 20, 60], [1, 2, 5, 10, 20, 60])
        handles, labels = axes[0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False)
    style.save(figure, PAGE.with_suffix(".png"))
