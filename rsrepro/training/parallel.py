"""Several processes on one machine for one run, each with a GPU of its own."""

import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch import distributed, multiprocessing
lazy import cloudpickle

from rsrepro.errors import InputError, OutOfTimeError
from rsrepro.files import replacing
from rsrepro.training.hardware import Hardware


def together(work: Callable[[], object], hardware: Hardware) -> None:
    """Call `work` in each process of a new group. If one of them fails, all are stopped."""
    with tempfile.TemporaryDirectory() as name:
        folder, threads = Path(name), max(torch.get_num_threads() // hardware.processes, 1)
        # Unlike pickle, this carries classes that a notebook defined.
        (folder / "work").write_bytes(cloudpickle.dumps(work))
        try:
            multiprocessing.spawn(_member, (folder, hardware, threads), hardware.processes)
        except multiprocessing.ProcessRaisedException, multiprocessing.ProcessExitedException:
            # The others' complaints of a lost connection must not hide the cause.
            if (folder / "error").exists():
                raise pickle.loads((folder / "error").read_bytes()) from None
            raise


def _member(rank: int, folder: Path, hardware: Hardware, threads: int) -> None:
    torch.set_num_threads(threads)
    if sys.platform == "linux":  # The group's ports stay off the network.
        os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    if hardware.on_gpu:
        torch.cuda.set_device(rank)
    Hardware.choose(hardware.device.type)  # For the settings that it gives a process.
    store = distributed.FileStore(str(folder / "store"), hardware.processes)
    backend = "nccl" if hardware.on_gpu else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=hardware.processes)
    try:
        pickle.loads((folder / "work").read_bytes())()
    except (InputError, OutOfTimeError, OSError, torch.OutOfMemoryError) as error:
        with replacing(folder / "error") as partial:
            partial.write_bytes(pickle.dumps(error))
        os._exit(1)  # An orderly exit would wait for the others, which wait for this one.
    distributed.destroy_process_group()
