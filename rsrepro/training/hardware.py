"""The device, and the fastest arithmetic that it has."""

import ctypes
import os
import platform
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch.utils._triton import has_triton
lazy import psutil

from rsrepro.errors import InputError
from rsrepro.settings import DEVICES

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_PRECISIONS = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}
_MOST_LOADERS = 12


@dataclass(frozen=True)
class Hardware:
    """A batch is shared among `processes`, and each takes its share in `passes`."""

    device: torch.device
    precision: torch.dtype
    processes: int = 1
    passes: int = 1
    loaders: int = 0  # Processes that make batches ahead, for each one that trains.
    compiles: bool = False

    @classmethod
    def choose(cls, name: str = "auto", gpus: int = 1) -> Self:
        """`name` is auto, cpu or cuda. On the CPU, `gpus` is a number of processes."""
        if name not in DEVICES:
            raise InputError(f"device is {name!r}. Give {' or '.join(DEVICES)}.")
        cards = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
        if name == "cuda" and not cards:
            raise InputError("PyTorch finds no CUDA device here. Use DEVICE=cpu (--device cpu).")
        if name != "cpu" and gpus > max(cards, 1):
            raise InputError(f"GPUS is {gpus}, and PyTorch finds {cards} here. Give fewer.")
        if cards:
            torch.backends.cudnn.benchmark = True
            generation, cores = torch.cuda.get_device_capability()[0], os.process_cpu_count() or 1
            half = torch.bfloat16 if generation >= 8 else torch.float16
            precision = half if generation >= 7 else torch.float32  # Older cards are slow in fp16.
            loaders = min(max(cores // gpus - 1, 1), _MOST_LOADERS)
            return cls(torch.device("cuda"), precision, gpus, loaders=loaders)
        _keep_freed_memory()
        # Emulated bf16 is slower than fp32.
        native = torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()
        return cls(torch.device("cpu"), torch.bfloat16 if native else torch.float32, gpus)

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def can_compile(self) -> bool:
        """Triton needs a recent card and a C compiler."""
        is_recent = self.on_gpu and self.precision == torch.bfloat16
        return is_recent and has_triton() and bool(shutil.which("gcc"))

    @property
    def pieces(self) -> int:
        """Of a batch. BatchNorm sees one at a time."""
        return self.processes * self.passes

    @property
    def spare_bytes(self) -> float:
        """What one process may plan to use. A CPU's allocator takes about half as much again."""
        if self.on_gpu:
            return 0.85 * torch.cuda.get_device_properties().total_memory
        return psutil.virtual_memory().total / 3 / self.processes

    def place[Model: torch.nn.Module](self, model: Model) -> Model:
        return model.to(memory_format=torch.channels_last).to(self.device)

    def send(self, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        return {name: one.to(self.device, non_blocking=True) for name, one in tensors.items()}

    def autocast(self) -> torch.autocast:
        is_half = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if is_half else None, is_half)

    def describe(self) -> dict[str, Any]:
        return {
            "device": self.device.type,
            "name": torch.cuda.get_device_name() if self.on_gpu else _processor_name(),
            "threads": torch.get_num_threads(),
            "precision": _PRECISIONS[self.precision],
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
