"""Measure some parts, keep the measurements, and rewrite docs/speed.md from all that are kept."""

import json
import sys
import tempfile
from datetime import date
from importlib.metadata import distributions
from pathlib import Path

import torch
import typer

from benchmarks import page, pieces, races
from benchmarks.peer import Peer
from rsrepro.errors import InputError
from rsrepro.files import write_text
from rsrepro.settings import Settings
from rsrepro.training import provenance
from rsrepro.training.hardware import Hardware

_ONCE = [pieces.start, pieces.nms, pieces.scoring, pieces.step, pieces.modules, races.settings]
_EACH_SEED = [races.sixth, races.ten]
_FIRST_SEED = [races.detect, races.ucas_aod, races.dota, races.scenes]
_ON_GPU = [pieces.gpu_tests, pieces.gpu_step]
PARTS = {part.__name__: part for part in [*_ONCE, *_EACH_SEED, *_FIRST_SEED, races.hour, *_ON_GPU]}
_ON_REQUEST = [races.hour, *([] if torch.cuda.is_available() else _ON_GPU)]
_BY_DEFAULT = " ".join(name for name, part in PARTS.items() if part not in _ON_REQUEST)
_DATA = {"start": "", "nms": "", "gpu_tests": "", "gpu_step": "", "scenes": "dota"}
_DATA |= {name: name for name in ("scoring", "ucas_aod", "dota")}
_VERSIONS = ("torch", "ultralytics-opencv-headless", "hotcoco", "dotadevkit")


def main(data: Path = Path("data"), parts: str = _BY_DEFAULT, seeds: str = "0 1 2") -> None:
    """DATA holds ssdd/, ucas_aod/, dota/ and scoring/. With PARTS "page", measures nothing."""
    chosen = [name for name in parts.split() if name != "page"]
    for unknown in set(chosen) - set(PARTS):
        raise InputError(f"No part is named {unknown!r}. The parts are: {', '.join(PARTS)}.")
    for name in {_DATA.get(part, "ssdd") for part in chosen} - {""}:
        if not (data / name).is_dir():
            raise InputError(f"{data / name}: no such folder. See docs/speed.md for DATA.")
    if not torch.cuda.is_available() and any(PARTS[name] in _ON_GPU for name in chosen):
        raise InputError("This needs a GPU, and PyTorch finds no CUDA device here.")
    kept, all_seeds = page.measurements(), Settings(seeds=seeds).seeds
    for name in chosen:
        for seed in all_seeds if PARTS[name] in _EACH_SEED else [0]:
            print(f"Measuring {name}, seed {seed}", flush=True)
            peer = Peer(**kept["settings"]["0"]["best"]) if "settings" in kept else Peer()
            device = "cuda" if PARTS[name] in _ON_GPU else "cpu"
            made = {
                "date": date.today().isoformat(),
                "commit": provenance.commit(),
                "hardware": Hardware.choose(device).describe(),
                "versions": {
                    one.name: one.version for name in _VERSIONS for one in distributions(name=name)
                },
            }
            with tempfile.TemporaryDirectory() as work:
                results = PARTS[name](races.Race(data.resolve(), Path(work), seed, peer))
            short = json.loads(json.dumps(results), parse_float=lambda x: float(f"{float(x):.5g}"))
            # A step's gain depends on the processor's precision, so each keeps its own figures.
            key = made["hardware"]["precision"] if PARTS[name] is pieces.step else str(seed)
            kept.setdefault(name, {})[key] = short | {"made": made}
            write_text(page.MEASUREMENTS, json.dumps(kept, indent=1) + "\n")
    page.write()
    if "gpu_tests" in chosen and (failed := kept["gpu_tests"]["0"]["failed"]):
        raise InputError(f"These tests failed, and the record says so: {', '.join(failed)}.")


if __name__ == "__main__":
    try:
        typer.run(main)
    except InputError as error:
        sys.exit(f"error: {error}")
