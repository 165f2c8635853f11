"""The device, and the fastest arithmetic that it has."""

import ctypes
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from rsrepro.errors import InputError
from rsrepro.settings import DEVICES

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool

    @classmethod
    def choose(cls, name: str = "auto") -> Self:
        """`name` is auto, cpu or cuda. Emulated bf16 is slower than fp32, so it does not count."""
        if name not in DEVICES:
            raise InputError(f"device is {name!r}. Give {' or '.join(DEVICES)}.")
        if name != "cpu" and torch.cuda.is_available():
            torch.backends.cudnn.benchmark = True
            return cls(torch.device("cuda"), torch.cuda.is_bf16_supported(False))
        if name == "cuda":
            raise InputError("PyTorch finds no CUDA device here. Use DEVICE=cpu (--device cpu).")
        _keep_freed_memory()
        native = torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()
        return cls(torch.device("cpu"), native)

    @property
    def precision(self) -> torch.dtype:
        return torch.bfloat16 if self.bf16 else torch.float32

    def place[Model: torch.nn.Module](self, model: Model) -> Model:
        return model.to(memory_format=torch.channels_last).to(self.device)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def describe(self) -> dict[str, Any]:
        on_gpu = self.device.type == "cuda"
        return {
            "device": self.device.type,
            "name": torch.cuda.get_device_name() if on_gpu else _processor_name(),
            "threads": torch.get_num_threads(),
            "precision": "bf16" if self.bf16 else "fp32",
        }


def _keep_freed_memory() -> None:
    """Stop glibc from giving each activation's pages back, only to fault them in a step later."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**30)


def _processor_name() -> str:
    linux_facts = Path("/proc/cpuinfo")
    for line in linux_facts.read_text().splitlines() if linux_facts.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
