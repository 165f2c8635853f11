"""What the training loop and the scorer ask of any detector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol, Self

import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from rsrepro.boxes.detections import Detections
from rsrepro.data.views import View
from rsrepro.models.layers import LastThreeMaps

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


class Detector(nn.Module, ABC):
    """Images are (B, H, W, 3) RGB bytes. Pretrained weights go into `backbone`."""

    backbone: LastThreeMaps
    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(_IMAGENET_MEAN), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(_IMAGENET_STD), persistent=False)

    def normalise_by(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        """In place of ImageNet's, for red, green and blue from 0 to 255."""
        self.mean, self.std = self.mean.new_tensor(mean), self.std.new_tensor(deviation)

    def normalise(self, images: Tensor) -> Tensor:
        """(B, H, W, 3) bytes → (B, 3, H, W) floats, already channels-last in memory."""
        # By whole rows: a broadcast along three values is not vectorised.
        mean, std = (x.repeat(images.shape[2]) for x in (self.mean, self.std))
        return (images.flatten(2) - mean).div_(std).view(images.shape).permute(0, 3, 1, 2)

    def tie_weights(self) -> None:
        """Called once the first weights are in place, for a detector that shares some."""

    def parts_of_fixed_shape(self) -> list[nn.Module]:
        """Those whose inputs are alike in every step, and which are therefore worth compiling."""
        return [self.backbone]

    def count(self, images: Tensor, targets: dict[str, Tensor]) -> int:
        """What the losses are a mean over, so that the pieces of a batch can be weighted."""
        return len(images)

    def for_testing(self, precision: torch.dtype) -> Self:
        """Ready for `detect` under autocast to `precision`. It may not be trained again."""
        return self.eval()

    def _fold_batch_norms(self, precision: torch.dtype, *parts: str) -> None:
        for name in parts:
            self.set_submodule(name, fuse(self.get_submodule(name).eval()).to(precision))

    def features(self, images: Tensor) -> Tensor:
        """The (B, C, h, w) map that its heads read, for the measure "activations"."""
        raise NotImplementedError(f"{type(self).__name__} has no one map to look at.")

    @abstractmethod
    def forward(self, images: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        """Named losses, already weighted: training minimises their sum."""

    @abstractmethod
    def detect(self, images: Tensor, min_score: float, halvings: int = 0) -> list[Detections]:
        """Each image's boxes above `min_score`, before NMS. `halvings` is their pyramid level."""


class DetectorConfig(Protocol):
    """A frozen dataclass that describes a detector."""

    @property
    def imagenet_weights(self) -> str:
        """timm's name for the backbone's pretrained weights, or "" if there are none."""

    def check_input(self, size: int, batch: int) -> None:
        """Raise InputError if the network cannot train on such batches."""

    def build(self, classes: int) -> Detector: ...

    def targets(self, crops: Sequence[View], classes: int) -> dict[str, Tensor]:
        """What `Detector.forward` needs for a batch. Runs on the CPU, in the loader."""
