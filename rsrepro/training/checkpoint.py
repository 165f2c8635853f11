"""Checkpoints: one safetensors file with the weights and, until the end, the optimiser."""

import json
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

    `waiting` is the seconds that this process has waited for batches.
    """

    step: int = 0
    seconds: float = 0.0
    losses: dict[str, Tensor] = field(default_factory=dict)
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
    }
    with replacing(path) as partial:
        packed = {name: value.cpu().contiguous() for name, value in tensors.items()}
        try:
            save_file(packed, partial, {"rsrepro": json.dumps(facts)})
        except SafetensorError as error:
            raise InputError(f"{path}: not written ({error}). Free some disk space.") from None


def load(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer | None = None) -> Progress:
    try:
        with safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {})["rsrepro"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError, KeyError, ValueError:
        raise InputError(f"{path}: not a whole checkpoint. Delete it to train afresh.") from None
    if facts["format"] > FORMAT:
        raise InputError(f"{path}: written by a newer rsrepro. Upgrade to read it.")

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
    return Progress(facts["step"], facts["seconds"], losses)
