"""Tables of a network's layers, which need no runs."""

import pandas as pd
import torch

from rsrepro.models.darknet import Darknet53
from rsrepro.models.selective_kernel import SelectiveKernel
from rsrepro.training.probes import sizes


def selective_kernels(size: int = 416) -> pd.DataFrame:
    """SK-YOLOv3's Table 1. As in Darknet's files, each convolution and shortcut has a number."""
    with torch.device("meta"):
        plain, selective = Darknet53().build(), Darknet53(selective=True).build()
        stem, *stages = selective.eval().children()
        x, rows, last = stem(torch.empty(1, 3, size, size)), [], 0
        for stage, before in zip(stages, list(plain.children())[1:], strict=True):
            x, units = stage(x), [m for m in stage.modules() if isinstance(m, SelectiveKernel)]
            numbers = [last + 3 * (index + 1) for index in range(len(units))]
            last = numbers[-1] + 1
            rows.append(
                {
                    "layers": ", ".join(map(str, numbers)),
                    "output": "×".join(map(str, x.permute(0, 2, 3, 1).shape[1:])),
                    "parameters of a unit": sizes(units[0])["parameters"],
                    "of the 3×3 it replaces": sizes(before.get_submodule("blocks.0.conv2"))[
                        "parameters"
                    ],
                }
            )
    return pd.DataFrame(rows)
