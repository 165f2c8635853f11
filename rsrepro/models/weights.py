"""A detector's first weights: seeded by name, then pretrained where asked."""

import hashlib
import pickle
import zlib
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
lazy import timm
lazy from huggingface_hub import hf_hub_download

from rsrepro.errors import InputError
from rsrepro.models.detector import Detector, DetectorConfig
from rsrepro.models.layers import LastThreeMaps


def first_model(config: DetectorConfig, classes: int, seed: int, file: Path | None) -> Detector:
    """A detector to train, whose backbone comes from `file` if there is one."""
    torch.manual_seed(seed)
    model = config.build(classes)
    initialise(model, seed)
    if file:
        load_backbone(model.backbone, file)
    model.tie_weights()
    return model


def initialise(model: nn.Module, seed: int) -> None:
    """Xavier weights, drawn from (seed, the layer's name).

    Arms that differ by a layer therefore start alike in every layer that they share. Biases start
    at zero, or at the `first_bias` of a layer that has one.
    """
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            generator = torch.Generator().manual_seed(zlib.crc32(f"{seed} {name}".encode()))
            nn.init.xavier_uniform_(layer.weight, generator=generator)
            if layer.bias is not None:
                nn.init.constant_(layer.bias, getattr(layer, "first_bias", 0.0))


def download(name: str) -> Path:
    """The file of timm's pretrained weights `name`, from the Hugging Face hub or its cache."""
    config = timm.models.get_pretrained_cfg(name)
    assert config and config.hf_hub_id
    try:
        return Path(hf_hub_download(config.hf_hub_id, "model.safetensors"))
    except Exception as error:  # The hub's client has no one base class for its failures.
        raise InputError(
            f"Could not get the ImageNet weights {name} ({type(error).__name__}). Download "
            f"model.safetensors from https://huggingface.co/{config.hf_hub_id} and give it as "
            "WEIGHTS=FILE (--weights FILE), or train from scratch: WEIGHTS=none for a table, "
            "--from-scratch for `rsrepro train`."
        ) from None


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def load_backbone(backbone: LastThreeMaps, path: Path) -> None:
    """Fill `backbone` from a timm state dict, or fail. Runs no code in the file."""
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"  # The hub's cache drops the suffix.
        state = load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
        backbone.load_state_dict(backbone.from_timm(state), strict=False)
    except KeyError as error:
        raise InputError(
            f"{path}: it has no tensor {error}. Give timm's weights for this backbone."
        ) from None
    except (
        SafetensorError,
        pickle.UnpicklingError,
        EOFError,
        RuntimeError,
        LookupError,
        TypeError,
    ):
        raise InputError(
            f"{path}: not a plain state dict of this backbone's shapes. "
            "Give timm's model.safetensors for it."
        ) from None
