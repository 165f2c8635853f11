"""Figures that explain a method and need no runs. A docstring's first line is the caption."""

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from rsrepro.boxes import vector
from rsrepro.boxes.iou import paired_iou
from rsrepro.losses.balance import BalancedBCE
from rsrepro.models.backbones.adaptive import blend
from rsrepro.report.style import PALETTE, panels


def vector_code() -> Figure:
    """The vector code. (u, v) and s give the arrow from C to D; ρ = CP / CD gives the shape."""
    boxes = {"s = 0": (9, 4, 55), "s = 1": (10, 3, 150), "a square": (6, 6, 80)}
    with panels(3, size=(2.8, 3.1)) as (figure, axes):
        for panel, (title, (length, width, degrees)) in zip(axes, boxes.items(), strict=True):
            code = vector.encode(np.array([[0, 0, length, width, np.radians(degrees)]]))
            corners, rho = vector.decode(code)[0], code[0, 5]
            d, e = corners[:2]
            panel.add_patch(Polygon(corners, facecolor="0.94", edgecolor="0.3"))
            panel.plot([0, d[0], d[0]], [0, 0, d[1]], "--", color=PALETTE[2])
            panel.plot(*np.transpose([e, rho * d]), ":", color="0.3")
            for tip, colour in [(d, PALETTE[0]), (e, PALETTE[1])]:
                arrow = {"arrowstyle": "-|>", "color": colour, "linewidth": 2, "shrinkB": 0}
                panel.annotate("", tip, (0, 0), arrowprops=arrow)
            outward = np.sign(d[0])
            places = {
                "C": (-0.6 * outward, -0.4),
                "D": 1.13 * d,
                "E": 1.13 * e,
                "u": (d[0] / 2, -0.6),
                "v": (d[0] + 0.6 * outward, d[1] / 2),
            }
            if rho > 0:
                places["P"] = rho * d + 0.25 * (rho * d - e)
            for name, place in places.items():
                panel.text(*place, name, horizontalalignment="center", verticalalignment="center")
            panel.set(title=f"{title}, ρ = {rho:.2f}", aspect="equal", xlabel="x", ylabel="y")
            panel.set(xlim=(-6.5, 6.5), ylim=(6.5, -6.5), xticks=[0], yticks=[0])
    return figure


def activation() -> Figure:
    """SA for several β: a straight line at 0, and the larger of p1·x and p2·x as β grows."""
    x = torch.linspace(-3, 3, 121)
    with panels(2, sharey=True) as (figure, axes):
        for panel, (p1, p2) in zip(axes, torch.tensor([[1, 0], [1.2, -0.8]]), strict=True):
            panel.plot(x, torch.maximum(p1 * x, p2 * x), ":", color="0.2", label="the larger")
            for beta, colour in zip(torch.tensor([0, 0.3, 1, 10]), PALETTE, strict=False):
                panel.plot(x, blend(x, p1, p2, beta), color=colour, label=f"β = {beta:.2g}")
            panel.set(title=f"p1 = {p1:.2g}, p2 = {p2:.2g}", xlabel="x", ylabel="SA(x)")
        axes[0].legend()
    return figure


def balance_factor(alpha: float = 0.75, gamma: float = 2.0) -> Figure:
    """The factor's size, and a sample's loss, against θ: the probability of the right answer."""
    ease = torch.linspace(0.01, 0.99, 99)
    samples = ease.logit(), torch.ones_like(ease, dtype=torch.bool)
    plain, factored = BalancedBCE()(*samples), BalancedBCE(alpha, gamma)(*samples)
    with panels(2) as (figure, axes):
        for loss, label in [(plain, "BCE"), (factored, f"α = {alpha}, γ = {gamma}")]:
            axes[0].plot(ease, loss / plain, label=label)
            axes[1].plot(ease, loss)
        axes[0].set(xlabel="θ", ylabel="−Φ(θ)")
        axes[1].set(xlabel="θ", ylabel="loss")
        axes[0].legend()
    return figure


def cost_of_errors() -> Figure:
    """IoU left after one error in the code, for a box 100 px long, averaged over its directions."""
    aspects, angles = np.linspace(1.2, 12, 55), np.radians(np.arange(0.5, 180, 2))
    aspect, angle = (grid.ravel() for grid in np.meshgrid(aspects, angles, indexing="ij"))
    zeros = np.zeros_like(angle)
    codes = vector.encode(np.column_stack([zeros, zeros, zeros + 100, 100 / aspect, angle]))

    def iou_with(column: int, values: np.ndarray) -> np.ndarray:
        wrong = codes.copy()
        wrong[:, column] = values
        return paired_iou(vector.decode(codes), vector.decode(wrong)).reshape(len(aspects), -1)

    def either_way(column: int, error: float) -> np.ndarray:
        return np.hstack([iou_with(column, codes[:, column] + e) for e in (error, -error)])

    flipped = iou_with(4, 1 - codes[:, 4])
    u, v = codes[:, 2], codes[:, 3]
    off_axis = np.degrees(np.arctan2(v, u)).reshape(flipped.shape)
    near_axis = np.minimum(off_axis, 90 - off_axis) < 5
    curves = {
        "xc or yc off by 2 px": either_way(0, 2),
        "u or v off by 2 px (Ws weights this)": either_way(2, 2),
        "ρ off by 0.01": either_way(5, 0.01),
        "s wrong within 5° of an axis (η forgives this)": np.where(near_axis, flipped, np.nan),
        "s wrong elsewhere": np.where(near_axis, np.nan, flipped),
    }
    with panels(1, size=(8.4, 3.6)) as (figure, (axes,)):
        for (label, ious), colour in zip(curves.items(), PALETTE, strict=False):
            axes.plot(aspects, np.nanmean(ious, axis=1), color=colour, linewidth=2, label=label)
        axes.axhline(0.75, color="0.4", linestyle=":", label="AP75's threshold")
        axes.set(
            xlabel="aspect ratio (length / width)", ylabel="IoU with the true box", ylim=(0, 1)
        )
        figure.legend(loc="outside right center", frameon=False)
    return figure
