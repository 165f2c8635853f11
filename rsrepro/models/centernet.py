"""CenterNet (Zhou et al., 2019): a heatmap of centres, and a box regressed at each one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d, pad

from rsrepro.boxes.corners import to_rectangles
from rsrepro.boxes.detections import Detections
from rsrepro.data.views import View
from rsrepro.losses.focal import HeatmapFocalLoss, SoftFocalLoss
from rsrepro.models.backbones.dla import DLAs
from rsrepro.models.detector import Detector
from rsrepro.models.heatmap import GaussianHeatmap, Heatmap
from rsrepro.models.layers import FIRST_LOGIT, LastThreeMaps, check_batches
from rsrepro.models.turns import share_turns

_NEIGHBOURS = np.mgrid[-1:2, -1:2].reshape(2, 9).T
_PEAKS_AT_ONCE = 2048  # A peak's patches take 20 kB, and a crowded tile can have 100,000.


class BoxCode(Protocol):
    """How boxes become numbers. All lengths are in cells, from the corner of the centre's cell."""

    @property
    def heads(self) -> Mapping[str, int]:
        """The name and width of each head."""

    def encode(self, rectangles: np.ndarray) -> np.ndarray:
        """(N, 5) → one row of targets for each object."""

    def losses(self, outputs: dict[str, Tensor], codes: Tensor) -> dict[str, Tensor]:
        """Named, weighted losses from each head's (N, width) output."""

    def decode(self, outputs: dict[str, Tensor]) -> np.ndarray:
        """The heads' outputs → (N, 4, 2) corners."""

    def rescore(self, outputs: dict[str, Tensor], scores: Tensor) -> Tensor:
        """Each box's score, from the (N,) heights of the heatmap's peaks."""


class Backbone(Protocol):
    """Makes a map of `channels` at `stride`, from inputs that `deepest_stride` divides."""

    imagenet_weights: ClassVar[str]
    deepest_stride: ClassVar[int]
    stride: ClassVar[int]
    stacks: ClassVar[int]  # Maps that are taught. The last of them detects.
    folds_batch_norms: ClassVar[bool]  # Into its convolutions, to test faster. It must trace.

    @property
    def channels(self) -> int: ...

    @property
    def deepest_channels(self) -> int: ...

    @property
    def normalises_pooled_maps(self) -> bool:
        """Whether some BatchNorm sees one value for each input."""

    def build(self) -> tuple[LastThreeMaps, nn.Module]:
        """The backbone, and the decoder that turns its levels into `stacks` maps, joined."""


@dataclass(frozen=True)
class CenterNet:
    code: BoxCode
    backbone: Backbone = field(default_factory=DLAs)
    head_width: int = 256
    heatmap: Heatmap = field(default_factory=GaussianHeatmap)
    heatmap_loss: HeatmapFocalLoss | SoftFocalLoss = field(default_factory=HeatmapFocalLoss)
    # Above 0, boxes are learnt at nine points, this share of their sides apart, and not only at
    # the centre (as in TTFNet: Liu et al., 2020). A peak's box is then the mean of its neighbours'.
    spread: float = 0.0
    # Tell the network its level of the pyramid. A halved ship is not drawn like a small one.
    knows_level: bool = False
    shares_turns: bool = False  # See `turns.py`. It needs a backbone whose strides are centred.

    @property
    def imagenet_weights(self) -> str:
        return self.backbone.imagenet_weights

    def check_input(self, size: int, batch: int) -> None:
        backbone = self.backbone
        check_batches(size, batch, backbone.deepest_stride, backbone.normalises_pooled_maps)

    def build(self, classes: int) -> Detector:
        return CenterNetDetector(self, classes)

    def targets(self, crops: Sequence[View], classes: int) -> dict[str, Tensor]:
        """The heatmaps and, for every object, each (image, row, column) with its code."""
        side = len(crops[0].pixels) // self.backbone.stride
        corners = np.concatenate([crop.corners for crop in crops])
        owners = np.repeat(np.arange(len(crops)), [len(crop.labels) for crop in crops])
        rectangles = to_rectangles(corners / self.backbone.stride)
        # A centre just inside the crop can move outside as its corners become a rectangle.
        rectangles[:, :2] = rectangles[:, :2].clip(0, side - 1e-6)
        heatmaps = np.zeros((len(crops), classes, side, side), dtype=np.float32)
        for index, crop in enumerate(crops):
            self.heatmap.draw(heatmaps[index], rectangles[owners == index], crop.labels)
        points = _points(rectangles, self.spread).clip(0, side - 1e-6)
        rectangles, owners = (x.repeat(points.shape[1], axis=0) for x in (rectangles, owners))
        cells = points.reshape(-1, 2).astype(np.int64)
        rectangles[:, :2] -= cells
        return {
            "heatmaps": torch.from_numpy(heatmaps),
            "places": torch.from_numpy(np.column_stack([owners, cells[:, ::-1]])),
            "halvings": torch.from_numpy(np.stack([crop.halvings for crop in crops])).float(),
            "codes": torch.from_numpy(self.code.encode(rectangles)).float(),
        }


def _points(rectangles: np.ndarray, spread: float) -> np.ndarray:
    """(N, 1 or 9, 2). Even for a tiny box, the nine reach the cells next to its centre."""
    if not spread:
        return rectangles[:, None, :2]
    along = np.exp(1j * rectangles[:, 4:])
    length, width = np.maximum(spread * rectangles[:, 2:4], 0.6).T[..., None]
    shifts = along * (_NEIGHBOURS[:, 0] * length + 1j * _NEIGHBOURS[:, 1] * width)
    return rectangles[:, None, :2] + np.stack([shifts.real, shifts.imag], axis=-1)


class _Logits(nn.Conv2d):
    first_bias = FIRST_LOGIT


def _heads(config: CenterNet, classes: int) -> tuple[nn.Sequential, nn.ModuleDict]:
    channels, width = config.backbone.channels, config.head_width
    heatmap = nn.Sequential(
        nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True), _Logits(width, classes, 1)
    )
    boxes = {
        name: nn.Sequential(nn.Linear(9 * channels, width), nn.ReLU(), nn.Linear(width, outputs))
        for name, outputs in config.code.heads.items()
    }
    return heatmap, nn.ModuleDict(boxes)


class CenterNetDetector(Detector):
    """Every head is a 3×3 convolution, a ReLU and a 1×1 convolution.

    Box heads are read only at centres, so they run only there, as linear layers over the 3×3
    patch. That is the same function at a fraction of the cost, and cheap enough for fp32.
    """

    def __init__(self, config: CenterNet, classes: int) -> None:
        super().__init__()
        self.config = config
        self.backbone, self.decoder = config.backbone.build()
        if config.knows_level:
            self.per_halving = nn.Parameter(torch.zeros(config.backbone.deepest_channels))
        self.heatmap_head, self.box_heads = _heads(config, classes)
        self.earlier_heads: Any = nn.ModuleList(
            nn.ModuleList(_heads(config, classes)) for _ in range(config.backbone.stacks - 1)
        )

    def tie_weights(self) -> None:
        if not self.config.shares_turns:
            return
        # The heads' last layers stay free, since their outputs do not come in fours.
        heads = [self.heatmap_head, *self.box_heads.values()]
        free = {weight for head in heads for weight in head.get_submodule("2").parameters()}
        for weight in self.parameters():
            if weight not in free:
                share_turns(weight, kernel=3 if weight.ndim == 2 else None)

    def parts_of_fixed_shape(self) -> list[nn.Module]:
        return [self.backbone, self.decoder, self.heatmap_head]

    def count(self, images: Tensor, targets: dict[str, Tensor]) -> int:
        """The objects."""
        return len(targets["places"]) // (len(_NEIGHBOURS) if self.config.spread else 1)

    def for_testing(self, precision: torch.dtype) -> Self:
        if self.config.backbone.folds_batch_norms:
            self._fold_batch_norms(precision, "backbone", "decoder")
        return self.eval()

    def features(self, images: Tensor, halvings: Tensor | None = None) -> Tensor:
        return self._stacks(images, halvings)[-1]

    def _stacks(self, images: Tensor, halvings: Tensor | None) -> Sequence[Tensor]:
        """(B, H, W, 3) bytes and their grids of halvings → each stack's (B, C, H/4, W/4) map."""
        *finer, deepest = self.backbone(self.normalise(images))
        if self.config.knows_level and halvings is not None:
            grid = interpolate(halvings[:, None], deepest.shape[2:])
            deepest = deepest + (grid * self.per_halving[:, None, None]).to(deepest.dtype)
        return self.decoder([*finer, deepest]).chunk(self.config.backbone.stacks, dim=1)

    def boxes_at(
        self, features: Tensor, places: Tensor, heads: nn.ModuleDict | None = None
    ) -> dict[str, Tensor]:
        """Each box head's output at (N, 3) places: image, row, column."""
        padded = pad(features.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        _, height, width, channels = padded.shape
        steps = torch.arange(3, device=places.device)
        first = (places[:, 0] * height + places[:, 1]) * width + places[:, 2]
        rows = first[:, None] + (steps[:, None] * width + steps).flatten()
        # Unlike plain indexing, index_select sums its gradients in a fixed order on the CPU.
        patches = padded.flatten(0, 2).index_select(0, rows.flatten()).view(-1, 9 * channels)
        with torch.autocast(features.device.type, enabled=False):
            return {name: head(patches.float()) for name, head in (heads or self.box_heads).items()}

    def forward(self, images: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        """Each loss is the mean over the stacks."""
        config, places, objects = self.config, targets["places"], self.count(images, targets)
        heads = [*self.earlier_heads, (self.heatmap_head, self.box_heads)]
        stacks = zip(self._stacks(images, targets["halvings"]), heads, strict=True)
        losses = [
            {
                "heatmap": config.heatmap_loss(heatmap(features), targets["heatmaps"], objects),
                **config.code.losses(self.boxes_at(features, places, boxes), targets["codes"]),
            }
            for features, (heatmap, boxes) in stacks
        ]
        return {name: torch.stack([one[name] for one in losses]).mean() for name in losses[0]}

    def detect(self, images: Tensor, min_score: float, halvings: int = 0) -> list[Detections]:
        features = self.features(images, self.mean.new_full((1, 1, 1), halvings))
        logits = self.heatmap_head(features).float()
        scores = logits.sigmoid()
        is_peak = (logits == max_pool2d(logits, 3, stride=1, padding=1)) & (scores > min_score)
        if not len(peaks := is_peak.nonzero()):
            return [Detections()] * len(images)
        found = Detections.join(
            self._at_peaks(some, features, scores) for some in peaks.split(_PEAKS_AT_ONCE)
        )
        owners, confident = peaks[:, 0].cpu().numpy(), found.scores > min_score
        return [found[(owners == index) & confident] for index in range(len(images))]

    def _at_peaks(self, peaks: Tensor, features: Tensor, scores: Tensor) -> Detections:
        """A box for each of (N, 4) peaks: image, class, row, column."""
        if self.config.spread:
            outputs, cells = self._mean_around(peaks, features, scores)
        else:
            outputs, cells = self.boxes_at(features, peaks[:, [0, 2, 3]]), peaks[:, 2:]
        code, stride = self.config.code, self.config.backbone.stride
        corners = (code.decode(outputs) + cells.cpu().numpy()[:, None, ::-1]) * stride
        rescored = code.rescore(outputs, scores[peaks.unbind(dim=1)]).cpu().double().numpy()
        return Detections(corners, rescored, peaks[:, 1].cpu().numpy())

    def _mean_around(
        self, peaks: Tensor, features: Tensor, scores: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The heads' outputs and their (row, column), averaged over 3×3 cells by squared score."""
        near = peaks[:, None].repeat(1, len(_NEIGHBOURS), 1)
        near[..., 2:] += torch.from_numpy(_NEIGHBOURS).to(peaks.device)
        near = near.clamp(min=0).minimum(peaks.new_tensor(scores.shape) - 1)
        weights = scores[near.unbind(dim=2)][..., None] ** 2
        weights /= weights.sum(dim=1, keepdim=True)
        outputs = self.boxes_at(features, near.flatten(0, 1)[:, [0, 2, 3]])
        means = {
            name: (values.unflatten(0, near.shape[:2]) * weights).sum(dim=1)
            for name, values in outputs.items()
        }
        return means, (near[..., 2:] * weights).sum(dim=1)
