"""Checkpoints: one safetensors file with the weights and, until the end, the optimiser."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from rsrepro.errors import InputError
from rsrepro.files import replacing

FORMAT = 1


@dataclass
class Progress:
    """How far a run has come. `losses` holds each named loss at every step of the schedule.

    `pieces` is the most that any batch was cut into, and `loss_scale` is for training in fp16.
    `waiting` is the seconds that this process has waited for batches.
    """

    step: int = 0
    seconds: float = 0.0
    losses: dict[str, Tensor] = field(default_factory=dict)
    pieces: int = 1
    loss_scale: float | None = None
    waiting: float = 0.0


def save(
    path: Path, model: nn.Module, optimiser: torch.optim.Optimizer | None, progress: Progress
) -> None:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    tensors |= {f"losses/{name}": value for name, value in progress.losses.items()}
    for name, parameter in model.named_parameters():
        state = optimiser.state.get(parameter, {}) if optimiser else {}
        tensors |= {f"optimiser/{name}/{key}": value for key, value in state.items()}
    facts = {
        "format": FORMAT,
        "step": progress.step,
        "seconds": progress.seconds,
        "losses": list(progress.losses),
        "pieces": progress.pieces,
        "loss_scale": progress.loss_scale,
    }
    with replacing(path) as partial:
        packed = {name: value.cpu().contiguous() for name, value in tensors.items()}
        try:
            save_file(packed, partial, {"rsrepro": json.dumps(facts)})
        except SafetensorError as error:
            raise InputError(f"{path}: not written ({error}). Free some disk space.") from None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {})["rsrepro"])
            if facts["format"] > FORMAT:
                raise InputError(f"{path}: written by a newer rsrepro. Upgrade to read it.")
            yield file, facts
    except SafetensorError, KeyError, ValueError:
        raise InputError(f"{path}: not a whole checkpoint. Delete it to train afresh.") from None


def steps_done(path: Path) -> int:
    if not path.exists():
        return 0
    with _opened(path) as (_, facts):
        return facts["step"]


def load(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer | None = None) -> Progress:
    with _opened(path) as (file, facts):
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118

    def under(prefix: str) -> dict[str, Any]:
        return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

    model.load_state_dict(under("model/"))
    for name, parameter in model.named_parameters():
        if optimiser and (state := under(f"optimiser/{name}/")):
            # The fused step walks raw memory, so moments need their parameter's layout back.
            optimiser.state[parameter] = {
                key: torch.empty_like(parameter).copy_(value)
                if value.shape == parameter.shape
                else value.to(parameter.device)
                for key, value in state.items()
            }
    device = next(model.parameters()).device
    losses = {name: tensors[f"losses/{name}"].to(device) for name in facts["losses"]}
    pieces, loss_scale = facts.get("pieces", 1), facts.get("loss_scale")
    return Progress(facts["step"], facts["seconds"], losses, pieces, loss_scale)
