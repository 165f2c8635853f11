"""One look for every figure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from rsrepro.files import replacing

# seaborn's "colorblind".
PALETTE = (
    *("#0173b2", "#de8f05", "#029e73", "#d55e00", "#cc78bc"),
    *("#ca9161", "#fbafe4", "#949494", "#ece133", "#56b4e9"),
)
_STYLE: Any = dict(plt.style.library["seaborn-v0_8-whitegrid"]) | {
    "font.sans-serif": ["DejaVu Sans"],  # It ships with matplotlib, so all machines draw alike.
    "grid.color": "0.9",
    "legend.frameon": True,
    "xtick.major.pad": 7,
    "ytick.major.pad": 7,
    "axes.titlesize": "medium",
    "text.parse_math": False,  # Users' names stay text.
}


@contextmanager
def panels(
    columns: int, rows: int = 1, size: tuple[float, float] = (4.2, 3.3), **options: Any
) -> Iterator[tuple[Figure, Any]]:
    """A figure and its flat list of axes, each `size` inches, styled for the block."""
    with plt.rc_context(_STYLE):
        inches = size[0] * columns, size[1] * rows
        figure, axes = plt.subplots(
            rows, columns, figsize=inches, layout="constrained", squeeze=False, **options
        )
        try:
            yield figure, axes.ravel()
        finally:
            plt.close(figure)  # A notebook shows the figure that is returned, and no second copy.


def arm_colours(arms: Sequence[str]) -> dict[str, Any]:
    return {arm: PALETTE[index % len(PALETTE)] for index, arm in enumerate(arms)}


def save(figure: Figure, path: Path) -> None:
    """A chart as PNG, or a picture as JPEG. `Figure.savefig` would draw it twice."""
    figure.set_dpi(100)
    canvas = FigureCanvasAgg(figure)
    with plt.rc_context(_STYLE):
        canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    if path.suffix == ".png":  # A chart has few colours, and a palette takes a third of the space.
        image = image.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    with replacing(path) as partial:
        image.save(partial, Image.registered_extensions()[path.suffix])
