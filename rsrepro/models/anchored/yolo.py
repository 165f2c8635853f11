"""YOLOv3 (Redmon and Farhadi, 2018): anchors on three grids, each with a box and class scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, one_hot
from torch.nn.utils.rnn import pad_sequence
lazy from torchvision.ops import box_iou

from rsrepro.boxes.anchors import Anchors, shape_iou
from rsrepro.boxes.detections import Detections
from rsrepro.data.views import View
from rsrepro.errors import InputError
from rsrepro.losses.balance import BalancedBCE
from rsrepro.models.anchored.on_darknet import DarknetDetector, OnDarknet, above
from rsrepro.models.anchored.tilted import MOST_LOG_SIZE, enclosing
from rsrepro.models.backbones.darknet import MAPS, conv_bn_leaky
from rsrepro.models.detector import Detector
from rsrepro.models.layers import FIRST_LOGIT

IGNORED = -1e4  # As the logit of a background sample, it has no loss.
# The one cut that gives each of YOLOv3's own nine anchors the grid that its authors gave it.
_LEAST_CELLS = 2.65


@dataclass(frozen=True)
class YOLOv3(OnDarknet):
    """`anchors` are widths and heights in pixels. The first third go to the finest grid.

    Anchors fitted to small objects leave a third of them on a grid too coarse to tell those
    objects apart. `by_size` instead gives each the coarsest grid of which it spans a few cells.

    The loss is squared error on the box's offsets, and `entropy` on confidence and on class.
    """

    anchors: Anchors
    entropy: BalancedBCE = field(default_factory=BalancedBCE)
    box_weight: float = 1.0
    confidence_weight: float = 1.0
    class_weight: float = 1.0
    ignore_iou: float = 0.5  # A box that overlaps an object by more is not taught as background.
    oriented: bool = False  # A fifth offset is then the angle of a tilted box.
    by_size: bool = False

    def __post_init__(self) -> None:
        shape = np.shape(self.anchors)
        if shape[1:] != (2,) or shape[0] % MAPS or np.min(self.anchors) <= 0:
            raise InputError("Give 3, 6, 9 or more anchors, each a width and a height above 0.")

    @property
    def grids(self) -> np.ndarray:
        """Each anchor's, where 0 is the finest."""
        if not self.by_size:
            return np.arange(MAPS).repeat(len(self.anchors) // MAPS)
        sides = np.sqrt(np.prod(self.anchors, axis=1))
        return np.digitize(sides, _LEAST_CELLS * np.array(self.backbone.strides[1:]))

    @property
    def per_cell(self) -> np.ndarray:
        """How many anchors each grid has."""
        return np.bincount(self.grids, minlength=MAPS)

    def build(self, classes: int) -> Detector:
        return YOLODetector(self, classes)

    def targets(self, crops: Sequence[View], classes: int) -> dict[str, Tensor]:
        """Each object goes to its likest anchor, in the cell of its centre.

        `places` index a batch's predictions, which run by image, grid, row, column and anchor.
        """
        objects, anchors = super().targets(crops, classes), np.array(self.anchors)
        edges = objects["boxes"].double().numpy()
        sides = edges[:, 2:] - edges[:, :2]
        likest = shape_iou(sides, anchors).argmax(axis=1)
        grids, per_cell = self.grids, self.per_cell
        earlier_on_its_grid = np.tril(grids[:, None] == grids, -1).sum(axis=1)
        grid, anchor = grids[likest], earlier_on_its_grid[likest]
        strides = np.array(self.backbone.strides)
        across = len(crops[0].pixels) // strides
        starts = np.cumsum([0, *per_cell * across**2])
        centres = (edges[:, :2] + sides / 2) / strides[grid, None]
        centres = centres.clip(0, across[grid, None] - 1e-6)
        column, row = centres.astype(np.int64).T
        places = starts[grid] + (row * across[grid] + column) * per_cell[grid] + anchor
        places += objects["owners"].numpy() * starts[-1]
        places, first = np.unique(places, return_index=True)  # An anchor can learn only one.
        offsets = np.hstack([centres % 1, np.log(sides / anchors[likest])])
        if self.oriented:
            boxes = objects["tilted"].double().numpy()
            offsets = np.hstack(
                [centres % 1, np.log(boxes[:, 2:4] / anchors[likest]), boxes[:, 4:]]
            )
        by_crop = objects["boxes"].split([len(crop.labels) for crop in crops])
        return {
            "places": torch.from_numpy(places),
            "offsets": torch.from_numpy(offsets[first]).float(),
            "labels": objects["labels"][torch.from_numpy(first)],
            "boxes": pad_sequence([*by_crop, torch.zeros(1, 4)], batch_first=True)[:-1],
        }


class Heads(nn.Module):
    """From the coarsest grid to the finest, each of which also reads the one before it.

    A grid with no outputs only feeds the next.
    """

    def __init__(self, channels: Sequence[int], outputs: Sequence[int]) -> None:
        super().__init__()
        self.trunks, self.outputs = nn.ModuleList(), nn.ModuleDict()
        for grid, (wide, count) in enumerate(zip(channels, outputs, strict=True)):
            narrow, from_coarser = wide // 2, wide // 2 if grid < len(channels) - 1 else 0
            self.trunks.append(
                nn.Sequential(
                    conv_bn_leaky(wide + from_coarser, narrow, 1),
                    conv_bn_leaky(narrow, wide, 3),
                    conv_bn_leaky(wide, narrow, 1),
                    conv_bn_leaky(narrow, wide, 3),
                    conv_bn_leaky(wide, narrow, 1),
                )
            )
            if count:
                last = nn.Sequential(conv_bn_leaky(narrow, wide, 3), nn.Conv2d(wide, count, 1))
                self.outputs[str(grid)] = last
        self.laterals = nn.ModuleList(
            conv_bn_leaky(coarser // 2, wide // 2, 1) for wide, coarser in pairwise(channels)
        )

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        trunks = [self.trunks[-1](maps[-1])]
        for grid in reversed(range(len(self.laterals))):
            coarser = interpolate(self.laterals[grid](trunks[0]), scale_factor=2.0)
            trunks.insert(0, self.trunks[grid](torch.cat([coarser, maps[grid]], dim=1)))
        return [output(trunks[int(grid)]) for grid, output in self.outputs.items()]


class YOLODetector(DarknetDetector):
    def __init__(self, config: YOLOv3, classes: int) -> None:
        super().__init__(config)
        self.config, self.classes = config, classes
        self.outputs = [4 + config.oriented, 1, classes]
        by_grid = (config.per_cell * sum(self.outputs)).tolist()
        self.heads: nn.Module = Heads(config.backbone.channels, by_grid)

    def parts_of_fixed_shape(self) -> list[nn.Module]:
        return [self.backbone, self.heads]

    def for_testing(self, precision: torch.dtype) -> Self:
        self._fold_batch_norms(precision, "heads")
        return super().for_testing(precision)

    def predictions(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """(B, P, 4 or 5) offsets and boxes, and logits: (B, P) confidence, (B, P, C) class."""
        grids = [
            grid.permute(0, 2, 3, 1) for grid in self.heads(self.backbone(self.normalise(images)))
        ]
        joined = torch.cat([g.reshape(len(images), -1, sum(self.outputs)) for g in grids], 1)
        raw, confidence, classes = joined.float().split(self.outputs, dim=2)
        offsets = torch.cat([raw[..., :2].sigmoid(), raw[..., 2:]], dim=2)
        priors = self._priors(*images.shape[1:3]).to(raw.device, non_blocking=True)
        cells, strides, anchors = priors.split([2, 1, 2], 1)
        centres = (cells + offsets[..., :2].detach()) * strides
        sides = anchors * offsets[..., 2:4].detach().clamp(max=MOST_LOG_SIZE).exp()
        upright = [centres - sides / 2, centres + sides / 2]
        boxes = [centres, sides, offsets[..., 4:].detach()] if self.config.oriented else upright
        return offsets, torch.cat(boxes, dim=2), confidence[..., 0] + FIRST_LOGIT, classes

    def _priors(self, height: int, width: int) -> Tensor:
        """(P, 5): each prediction's column, row and stride, and its anchor's sides."""
        config, grids, parts = self.config, self.config.grids, []
        for grid in np.unique(grids):
            stride, anchors = config.backbone.strides[grid], np.array(config.anchors)[grids == grid]
            row, column, anchor = np.indices((height // stride, width // stride, len(anchors)))
            fields = column, row, np.full_like(row, stride), anchors[anchor]
            parts.append(np.column_stack([f.reshape(row.size, -1) for f in fields]))
        return torch.from_numpy(np.vstack(parts)).float()

    def taught(
        self, confidence: Tensor, boxes: Tensor, targets: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Each confidence logit, and whether it has an object.

        One that the ignore rule spares is `IGNORED`. Leaving it out would make a GPU wait.
        """
        assigned = torch.zeros_like(confidence, dtype=torch.bool).flatten()
        assigned.index_fill_(0, targets["places"], True)
        boxes = enclosing(boxes) if self.config.oriented else boxes
        overlaps = (box_iou(boxes, targets["boxes"]) > self.config.ignore_iou).any(dim=2)
        return confidence.flatten().masked_fill(overlaps.flatten() & ~assigned, IGNORED), assigned

    def forward(self, images: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        """Each loss is summed over an image and averaged over the batch."""
        config, (offsets, boxes, confidence, classes) = self.config, self.predictions(images)
        offsets, classes = (
            x.flatten(0, 1).index_select(0, targets["places"]) for x in (offsets, classes)
        )
        is_class = one_hot(targets["labels"], self.classes).bool()
        losses = {
            "box": config.box_weight * (offsets - targets["offsets"]).square(),
            "confidence": config.confidence_weight
            * config.entropy(*self.taught(confidence, boxes, targets)),
            "class": config.class_weight * config.entropy(classes, is_class),
        }
        return {name: terms.sum() / len(images) for name, terms in losses.items()}

    def detect(self, images: Tensor, min_score: float, halvings: int = 0) -> list[Detections]:
        _, boxes, confidence, classes = self.predictions(images)
        scores = confidence.sigmoid()[..., None] * classes.sigmoid()
        return above(min_score, boxes, scores)
