"""A run's batches, whole or in pieces."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from rsrepro.data.crops import Crops
from rsrepro.training.arm import Arm
from rsrepro.training.hardware import Hardware

type Piece = tuple[Tensor, dict[str, Tensor]]  # Images and their targets.


@dataclass(frozen=True)
class Batches:
    """A batch depends on its step alone: not on any loader's state, nor on how it is cut."""

    crops: Crops
    arm: Arm
    seed: int
    classes: int

    def __getitem__(self, step: int) -> Piece:
        return self.pieces(step, [0, self.arm.schedule.batch])[0]

    def pieces(self, step: int, edges: Sequence[int]) -> list[Piece]:
        """The inputs between each two edges. The batch's other inputs are not made."""
        wanted = slice(edges[0], edges[-1])
        crops = self.crops.batch(self.seed, step, self.arm.schedule.batch, wanted)
        groups = [crops[low - edges[0] : high - edges[0]] for low, high in pairwise(edges)]
        return [
            (
                torch.from_numpy(np.stack([crop.pixels for crop in group])),
                self.arm.detector.targets(group, self.classes),
            )
            for group in groups
        ]

    def loader(self, first_step: int, hardware: Hardware, rank: int = 0) -> Iterable[list[Piece]]:
        """For each step that is left, the pieces of process `rank`."""
        schedule, passes = self.arm.schedule, hardware.passes
        edges = [schedule.batch * (rank * passes + i) // hardware.pieces for i in range(passes + 1)]
        # Forked loaders share the decoded images, and know classes that a notebook defined.
        forks = hardware.loaders and sys.platform == "linux"
        return DataLoader(
            _Share(self, edges),
            batch_size=None,
            sampler=range(first_step, schedule.steps),
            num_workers=hardware.loaders,
            worker_init_fn=_one_thread,
            multiprocessing_context="fork" if forks else None,
            pin_memory=hardware.on_gpu,
        )


@dataclass(frozen=True)
class _Share(Dataset):
    batches: Batches
    edges: list[int]

    def __getitem__(self, step: int) -> list[Piece]:
        return self.batches.pieces(step, self.edges)


def _one_thread(_: int) -> None:
    cv2.setNumThreads(0)
