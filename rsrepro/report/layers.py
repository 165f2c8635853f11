"""Tables of a network's layers, which need no runs."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
from torch import nn

from rsrepro.models.backbones.darknet import Darknet53
from rsrepro.models.backbones.hourglass import Hourglass104, Residual
from rsrepro.models.backbones.selective_kernel import SelectiveKernel
from rsrepro.models.centernet import CenterNet, CenterNetDetector
from rsrepro.models.codes.size import SizeCode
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


def hourglasses(classes: int = 16, size: int = 512) -> pd.DataFrame:
    """Wei et al.'s Table 2, for each full-size network. Multiply-adds are those of detection.

    The formula multiplies the cost of each block's first convolution by 1/k + 1/9.
    """
    rows = []
    for separable, attention in [(False, False), (True, False), (False, True), (True, True)]:
        backbone = Hourglass104(separable=separable, attention=attention)
        model, work = _hourglass(backbone, classes, size)
        plain, plain_work = _hourglass(Hourglass104(attention=attention), classes, size)
        firsts: list[Any] = [
            m.first[0] for m in plain.modules() if isinstance(m, Residual) and separable
        ]
        saved = {first: 1 - _formula(len(first.weight)) for first in firsts}
        rows.append(
            {
                "DSConv": separable,
                "CBAM": attention,
                "parameters": sizes(model)["parameters"],
                "parameters by the formula": sizes(plain)["parameters"]
                - round(sum(share * first.weight.numel() for first, share in saved.items())),
                "multiply-adds": sum(work.values()),
                "multiply-adds by the formula": sum(plain_work.values())
                - round(sum(share * plain_work[first] for first, share in saved.items())),
            }
        )
    return pd.DataFrame(rows)


def separable_blocks(widths: Sequence[int] = (256, 384, 512)) -> pd.DataFrame:
    """Wei et al.'s Table 3: multiply-adds for each cell of a residual block's output."""
    rows = []
    for width in widths:
        with torch.device("meta"):
            plain, separable = (Residual(width, width, 1, split) for split in (False, True))
        rows.append(
            {
                "channels, k": width,
                "first convolution": _weights(plain.first),
                "with DSConv": _weights(separable.first),
                "ratio": round(_weights(separable.first) / _weights(plain.first), 4),
                "1/k + 1/9": round(_formula(width), 4),
                "ratio for the whole block": round(_weights(separable) / _weights(plain), 4),
            }
        )
    return pd.DataFrame(rows)


def _formula(outputs: int) -> float:
    return 1 / outputs + 1 / 9


def _weights(layers: nn.Module) -> int:
    return sum(one.weight.numel() for one in layers.modules() if isinstance(one, nn.Conv2d))


def _hourglass(backbone: Hourglass104, classes: int, size: int) -> tuple[nn.Module, Counter[Any]]:
    """A network with no weights, and each convolution's multiply-adds up to its last heatmap."""
    work: Counter[Any] = Counter()

    def count(layer: Any, _inputs: Any, output: torch.Tensor) -> None:
        work[layer] += output.numel() * layer.weight[0].numel()

    with torch.device("meta"):
        model = CenterNetDetector(CenterNet(SizeCode(), backbone), classes).eval()
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d):
                layer.register_forward_hook(count)
        model.heatmap_head(model.features(torch.empty(1, size, size, 3)))
    return model, work
