"""The one training loop."""

import math
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from rsrepro.data.crops import Crops
from rsrepro.errors import InputError, OutOfTimeError
from rsrepro.models.detector import Detector
from rsrepro.training import checkpoint
from rsrepro.training.arm import Arm, Schedule
from rsrepro.training.checkpoint import Progress
from rsrepro.training.hardware import Hardware
from rsrepro.training.muon import Muon

CHECKPOINT_SECONDS = 20.0
_CHECK_SECONDS = 1.0  # Reading a loss makes a GPU wait, so it is not done at every step.
_BAR = "{desc}: {percentage:3.0f}%, {remaining} left{postfix}"


@dataclass(frozen=True)
class Batches(Dataset):
    """Item `step` is that step's images and targets, so resuming needs no loader state."""

    crops: Crops
    arm: Arm
    seed: int
    classes: int

    def __getitem__(self, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        crops = self.crops.batch(self.seed, step, self.arm.schedule.batch)
        images = torch.from_numpy(np.stack([crop.pixels for crop in crops]))
        return images, self.arm.detector.targets(crops, self.classes)


def make_optimiser(model: Detector, schedule: Schedule) -> torch.optim.Optimizer:
    kind = Muon if schedule.optimiser == "muon" else torch.optim.AdamW
    return kind(model.parameters(), weight_decay=schedule.weight_decay, fused=True)


def train(
    model: Detector, batches: Batches, hardware: Hardware, path: Path, deadline: float = math.inf
) -> Progress:
    """Train `model`, going on from the checkpoint at `path` if there is one.

    `deadline` is a `time.time()` after which the loop saves and raises OutOfTimeError.
    """
    schedule, device = batches.arm.schedule, hardware.device
    title = f"{batches.arm.name}, seed {batches.seed}"
    optimiser = make_optimiser(model, schedule)
    progress = Progress()
    if path.exists():
        progress = checkpoint.load(path, model, optimiser)
        print(f"{title}: resuming at step {progress.step}", flush=True)
    position = schedule.position(progress.step, progress.seconds)
    if position == schedule.steps:
        return progress

    on_gpu = device.type == "cuda"
    workers = min(torch.get_num_threads(), 12) if on_gpu else 0
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=range(progress.step, schedule.steps),
        num_workers=workers,
        # Forked workers share the decoded images, and know classes that a notebook defined.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        pin_memory=on_gpu,
    )
    generator = torch.default_generator
    if on_gpu:
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
    model.train()
    checked = saved = time.time()
    started = time.perf_counter() - progress.seconds
    with tqdm(desc=title, total=schedule.steps, initial=position, bar_format=_BAR) as bar:
        for step, (images, targets) in enumerate(loader, start=progress.step):
            progress.waiting += time.perf_counter() - started - progress.seconds
            # Layers that draw random numbers must draw the same ones after a resume.
            generator.manual_seed(batches.seed * schedule.steps + step)
            optimiser.param_groups[0]["lr"] = schedule.rate(step, progress.seconds)
            targets = {name: value.to(device, non_blocking=True) for name, value in targets.items()}
            with hardware.autocast():
                losses = model(images.to(device, non_blocking=True), targets)
            torch.stack(list(losses.values())).sum().backward()
            with hardware.autocast():  # For Muon's matrix products.
                optimiser.step()
            optimiser.zero_grad()

            for name, loss in losses.items():
                if name not in progress.losses:
                    progress.losses[name] = torch.zeros(schedule.steps, device=device)
                progress.losses[name][step] = loss.detach()
            progress.step, progress.seconds = step + 1, time.perf_counter() - started

            position = schedule.position(progress.step, progress.seconds)
            now, finished = time.time(), position == schedule.steps
            must_save = finished or now > deadline or now - saved > CHECKPOINT_SECONDS
            if must_save or now - checked > _CHECK_SECONDS:
                recent = _recent_loss(progress, title)
                bar.set_postfix_str(f"step {progress.step}, loss {recent:.2f}", refresh=False)
                bar.update(position - bar.n)
                checked = now
            if must_save:
                checkpoint.save(path, model, None if finished else optimiser, progress)
                saved = now
            if finished:
                break
            if now > deadline:
                raise OutOfTimeError
    return progress


def _recent_loss(progress: Progress, title: str) -> float:
    """The mean total loss of the last steps. Stops the run if any loss has not been finite."""
    history = torch.stack([v[: progress.step] for v in progress.losses.values()], dim=1).cpu()
    for step, term in (~history.isfinite()).nonzero().tolist():
        raise InputError(
            f"{title}: the {list(progress.losses)[term]} loss became {history[step, term]} at "
            f"step {step + 1}. Lower the learning rate, or check that loss and its weight."
        )
    return history[-20:].sum(dim=1).mean().item()
