"""Figures of what only some tables measure. A docstring's first line is its caption."""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from rsrepro.metrics.kappa import MIN_SCORE
from rsrepro.report.figures import ap_in_bands, grouped_bars, key_once, seed_bars, seed_lines
from rsrepro.report.report import Report
from rsrepro.report.style import arm_colours, panels

_KAPPAS = {"kappa50": "IoU above 0.5", "kappa75": "IoU above 0.75"}


def on_to_off(report: Report) -> Figure:
    """The backbone's mean activation on objects, over that off them. Dots are seeds."""
    with panels(1, size=(6, 1 + 0.3 * len(report.arms))) as (figure, (axes,)):
        seed_bars(axes, report, "on_to_off")
        axes.axvline(1, color="0.4", linewidth=1)
        axes.set(xlabel="activation on objects / off objects")
    return figure


def betas(report: Report) -> Figure:
    """Learnt β on test images, for each arm's first seed: medians, quartiles, and 5% to 95%."""
    curves = {arm: seeds[0] for arm, seeds in report.curves("beta").items() if seeds[0]["x"]}
    arms = list(curves)
    layers = list(dict.fromkeys(layer for arm in arms for layer in curves[arm]["x"]))
    colours = arm_colours(report.arms)
    with panels(1, 2, size=(8.4, 2.6), sharex=True) as (figure, (spread, moving)):
        for place, arm in enumerate(arms):
            curve, style = curves[arm], {"color": colours[arm]}
            shift = 0.7 * ((place + 0.5) / len(arms) - 0.5)
            x = [layers.index(name) + shift for name in curve["x"]]
            spread.vlines(x, curve["q05"], curve["q95"], linewidth=0.6, **style)
            spread.vlines(x, curve["q25"], curve["q75"], linewidth=2, **style)
            spread.plot(x, curve["median"], "_", color="0.1", markersize=3)
            moving.plot(x, curve["by_input"], "o", markersize=3, label=arm, **style)
        spread.set(ylabel="β", ylim=(0, 10))
        moving.set(ylabel="a channel's s.d. between inputs", xlabel="SA, from input to output")
        names = [i + 1 if layer.startswith("backbone") else "SAL" for i, layer in enumerate(layers)]
        moving.set_xticks(range(len(layers)), names)
        if arms:
            figure.legend(loc="outside upper center", ncols=6, frameon=False)
    return figure


def anchors(report: Report) -> Figure:
    """Training boxes as the network sees them, with each set of anchors."""
    sets = report.anchor_sets
    with panels(1, size=(6, 4.6)) as (figure, (axes,)):
        for index, (arms, record) in enumerate(sets.items()):
            if not index:
                boxes = record.curves["box_sides"]
                counts = np.ma.masked_equal(boxes["by_height"], 0)
                shades = LinearSegmentedColormap.from_list("greys", ["0.92", "0.45"])
                cells = axes.pcolormesh(boxes["x"], boxes["x"], counts, cmap=shades)
                figure.colorbar(cells, label="boxes")
            style = {"color": arm_colours(report.arms)[record.arm], "markersize": 8, "mew": 2}
            label = f"{arms}: mean best IoU {record.scores['anchor_iou']:.3f}"
            sides = np.transpose(record.config["detector.anchors"])
            axes.plot(*sides, "x+12"[index % 4], label=label, **style)
        axes.set(xlabel="width (px)", ylabel="height (px)", xlim=(0, None), ylim=(0, None))
        if sets:
            axes.legend()
    return figure


def ap_by_size(report: Report) -> Figure:
    """All-point AP on the test objects in thirds by size. Dots are seeds; bars are their means."""
    return ap_in_bands(report, "ap_by_size", "√area in px")


def weather(report: Report) -> Figure:
    """AP50 as synthetic fog, or shadow over half of each image, takes more of the scene's light."""
    with panels(2, sharey=True) as (figure, axes):
        for panel, kind in zip(axes, ("fog", "shadow"), strict=True):
            seed_lines(panel, report, "weather", kind)
            panel.set(title=kind, xlabel="share of light lost", ylabel="AP50 (%)", ylim=(0, 100))
        if axes[0].lines:
            axes[0].legend()
    return figure


def kappa_by_score(report: Report) -> Figure:
    """Kappa against the least score kept. The claims are judged at the dotted line."""
    with panels(2, sharey=True) as (figure, axes):
        for panel, (name, title) in zip(axes, _KAPPAS.items(), strict=True):
            seed_lines(panel, report, "kappa_by_score", name)
            panel.axvline(MIN_SCORE, color="0.4", linestyle=":", label="judged here")
            panel.set(title=title, xlabel="least score", ylabel="kappa")
        axes[0].legend()
    return figure


def confusion(report: Report) -> Figure:
    """Confusion matrices of the boxes that kappa counts, as means over the seeds."""
    curves = report.curves("confusion")
    with panels(2, max(len(curves), 1), size=(4.2, 3.3)) as (figure, axes):
        for row, (arm, seeds) in zip(axes.reshape(-1, 2), curves.items(), strict=False):
            for panel, (name, title) in zip(row, _KAPPAS.items(), strict=True):
                _matrix(panel, np.mean([seed[name] for seed in seeds], axis=0), seeds[0]["x"])
                panel.set(title=f"{arm}, {title}", xlabel="found as", ylabel="truth")
    return figure


def _matrix(axes: Axes, counts: np.ndarray, classes: list[str]) -> None:
    """Shaded by the share of each row."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.55 else "0.15"
        axes.text(
            column, row, f"{count:.0f}", color=colour, ha="center", va="center", in_layout=False
        )
    axes.set_xticks(range(len(classes)), classes, rotation=30, ha="right")
    axes.set_yticks(range(len(classes)), classes)
    axes.grid(False)


def ease(report: Report) -> Figure:
    """How the confidence samples, and each arm's own loss on them, divide by θ after training."""
    rows = [
        {"arm": arm, "θ": f"{low} to\n{high}", "samples": samples, "loss": loss}
        for arm, seeds in report.curves("ease").items()
        for seed in seeds
        for (low, high), samples, loss in zip(
            pairwise([0, *seed["x"]]), seed["samples"], seed["loss"], strict=True
        )
    ]
    frame = pd.DataFrame(rows, columns=["arm", "θ", "samples", "loss"])
    with panels(2) as (figure, axes):
        for panel, share in zip(axes, ("samples", "loss"), strict=True):
            grouped_bars(panel, report, frame, "θ", share)
            panel.set(xlabel="θ, from hard to easy", ylabel=f"share of the {share} (%)")
        axes[0].set(yscale="log", ylim=(1e-3, 150))
        axes[0].yaxis.set_major_formatter("{x:g}")
        key_once(figure)
    return figure
