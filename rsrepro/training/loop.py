"""The one training loop."""

import math
import time
from pathlib import Path

import torch
from torch import distributed
from tqdm import tqdm

from rsrepro.errors import OutOfTimeError, RunFailedError
from rsrepro.models.detector import Detector
from rsrepro.training import checkpoint
from rsrepro.training.batches import Batches
from rsrepro.training.checkpoint import Progress
from rsrepro.training.hardware import Hardware
from rsrepro.training.step import FIRST_LOSS_SCALE, Stepper, make_optimiser

CHECKPOINT_SECONDS = 20.0
_SAVING_SHARE = 0.05  # At most, of a run's time. A large network takes seconds to save.
_CHECK_SECONDS = 1.0  # Reading a loss makes a GPU wait, so it is not done at every step.
_BAR = "{desc}: {percentage:3.0f}%, {remaining} left{postfix}"


def train(
    model: Detector, batches: Batches, hardware: Hardware, path: Path, deadline: float = math.inf
) -> Progress:
    """Train `model`, going on from the checkpoint at `path` if there is one.

    `deadline` is a `time.time()` after which the loop saves and raises OutOfTimeError. Of several
    processes, the first reports, saves and stops the run.
    """
    schedule, device = batches.arm.schedule, hardware.device
    rank = distributed.get_rank() if distributed.is_initialized() else 0
    title = f"{batches.arm.name}, seed {batches.seed}"
    optimiser = make_optimiser(model, schedule)
    progress = checkpoint.load(path, model, optimiser) if path.exists() else Progress()
    position = schedule.position(progress.step, progress.seconds)
    if position == schedule.steps:
        return progress
    if progress.step and not rank:
        print(f"{title}: resuming at step {progress.step}", flush=True)

    take_step = Stepper(model, optimiser, hardware, progress.loss_scale or FIRST_LOSS_SCALE)
    progress.pieces = max(progress.pieces, hardware.pieces)
    generator = torch.default_generator
    if hardware.on_gpu:
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
    checked, next_save = time.time(), time.time() + CHECKPOINT_SECONDS
    started = time.perf_counter() - progress.seconds
    with tqdm(
        desc=title, total=schedule.steps, initial=position, bar_format=_BAR, disable=rank > 0
    ) as bar:
        for step, pieces in enumerate(batches.loader(progress.step, hardware, rank), progress.step):
            progress.waiting += time.perf_counter() - started - progress.seconds
            # Layers that draw random numbers must draw the same ones after a resume.
            generator.manual_seed(
                (batches.seed * schedule.steps + step) * hardware.processes + rank
            )
            losses = take_step(pieces, schedule.rate(step, progress.seconds))
            if rank:
                continue
            for name, loss in losses.items():
                if name not in progress.losses:
                    progress.losses[name] = torch.zeros(schedule.steps, device=device)
                progress.losses[name][step] = loss
            progress.step, progress.seconds = step + 1, time.perf_counter() - started

            position = schedule.position(progress.step, progress.seconds)
            now, finished = time.time(), position == schedule.steps
            must_save = finished or now > min(deadline, next_save)
            if must_save or now - checked > _CHECK_SECONDS:
                recent = _recent_loss(progress, title)
                bar.set_postfix_str(f"step {progress.step}, loss {recent:.2f}", refresh=False)
                bar.update(position - bar.n)
                checked = now
            if must_save:
                if take_step.scaler.is_enabled():
                    progress.loss_scale = take_step.scaler.get_scale()
                checkpoint.save(path, model, None if finished else optimiser, progress)
                next_save = now + max(CHECKPOINT_SECONDS, (time.time() - now) / _SAVING_SHARE)
            if finished:
                break
            if now > deadline:
                raise OutOfTimeError
    return progress


def _recent_loss(progress: Progress, title: str) -> float:
    """The mean total loss of the last steps. Stops the run if any loss has not been finite."""
    history = torch.stack([v[: progress.step] for v in progress.losses.values()], dim=1).cpu()
    for step, term in (~history.isfinite()).nonzero().tolist():
        raise RunFailedError(
            f"{title}: the {list(progress.losses)[term]} loss became {history[step, term]} at "
            f"step {step + 1}. Lower the learning rate, or check that loss and its weight."
        )
    return history[-20:].sum(dim=1).mean().item()
