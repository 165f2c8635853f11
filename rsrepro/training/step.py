"""One optimiser step, on a batch that may be cut into pieces and shared among processes."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from rsrepro.models.detector import Detector
from rsrepro.training.arm import Schedule
from rsrepro.training.batches import Piece
from rsrepro.training.hardware import Hardware
from rsrepro.training.muon import Muon

FIRST_LOSS_SCALE = 2.0**12


def make_optimiser(model: Detector, schedule: Schedule) -> torch.optim.Optimizer:
    kind = Muon if schedule.optimiser == "muon" else torch.optim.AdamW
    return kind(model.parameters(), weight_decay=schedule.weight_decay, fused=True)


class Stepper:
    """It reads no value back from the device, so the host runs ahead of a GPU."""

    def __init__(
        self,
        model: Detector,
        optimiser: torch.optim.Optimizer,
        hardware: Hardware,
        loss_scale: float = FIRST_LOSS_SCALE,
    ) -> None:
        self.model, self.optimiser, self.hardware = model.train(), optimiser, hardware
        # Small gradients vanish in fp16 unless the loss is scaled up.
        is_fp16 = hardware.precision == torch.float16
        self.scaler = torch.amp.GradScaler(hardware.device.type, loss_scale, enabled=is_fp16)
        for part in model.parts_of_fixed_shape() if hardware.compiles else ():
            part.compile()
        self.shared = None
        if distributed.is_initialized():
            self.shared = DistributedDataParallel(model, broadcast_buffers=False)

    def __call__(self, pieces: Sequence[Piece], learning_rate: float) -> dict[str, Tensor]:
        """Returns the whole batch's losses."""
        losses = self.backward(pieces)
        self.optimiser.param_groups[0]["lr"] = learning_rate
        with self.hardware.autocast():  # For Muon's matrix products.
            self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return losses

    def backward(self, pieces: Sequence[Piece]) -> dict[str, Tensor]:
        """Leave the whole batch's gradients. A piece weighs what its losses are a mean over."""
        device, counts = self.hardware.device, [self.model.count(*piece) for piece in pieces]
        total = self._summed(torch.full((), float(sum(counts)), device=device)).clamp(min=1)
        shares: list[Tensor] = []
        for (images, targets), count in zip(pieces, counts, strict=True):
            targets = self.hardware.send(targets)
            is_last = len(shares) == len(pieces) - 1
            with self.shared.no_sync() if self.shared and not is_last else nullcontext():
                with self.hardware.autocast():
                    network = self.shared or self.model
                    losses = network(images.to(device, non_blocking=True), targets)
                weight = torch.full_like(total, max(count, 1)) / total
                share = weight * torch.stack(list(losses.values()))
                # DistributedDataParallel averages the processes' gradients, and we need their sum.
                self.scaler.scale(share.sum() * self.hardware.processes).backward()
            shares.append(share.detach())
        return dict(zip(losses, self._summed(torch.stack(shares).sum(dim=0)), strict=True))

    def _summed(self, values: Tensor) -> Tensor:
        if self.shared:
            distributed.all_reduce(values)
        return values
