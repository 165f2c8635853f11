"""The options of a table, checked alike whether they come from make, the command or a notebook."""

import ast
import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from rsrepro.errors import InputError

SCALES = ("smoke", "laptop", "paper")
DEVICES = ("auto", "cpu", "cuda")
CLUSTERS = ("local", "slurm")
_PACKAGE = Path(__file__).parent
# A wheel carries the notebooks inside the package, and a checkout has them beside it.
NOTEBOOKS = (
    _PACKAGE / "notebooks" if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parent / "notebooks"
)
_PAPERMILL_CELL = "# Parameters\n"


@dataclass
class Settings:
    """`seeds` and `arms` are lists, or words in a string. None leaves a choice to the table."""

    scale: str = "laptop"
    data: str | None = None
    seeds: Any = None
    arms: Any = None
    device: str = "auto"
    weights: str | None = None  # A file, or "none" to start from scratch.
    results: str = "results"
    runs: str = "runs"
    validate: bool = False  # Score on a part of the training split, to choose settings.
    time_limit: float | None = None  # Seconds.
    gpus: int = 1  # For each run.
    cluster: str | None = None  # Sends the runs out as jobs.
    slurm: Any = None  # sbatch's options: a mapping, or words such as "partition=gpu".

    def __post_init__(self) -> None:
        self._require("scale", self.scale in SCALES, " or ".join(SCALES))
        self._require("device", self.device in DEVICES, " or ".join(DEVICES))
        self._require("validate", isinstance(self.validate, bool), "True or False")
        for name in ("data", "weights", "results", "runs"):
            value = getattr(self, name)
            optional = value is None and name in ("data", "weights")
            self._require(
                name, optional or (isinstance(value, str | Path) and value != ""), "a path"
            )
        if self.time_limit is not None:
            is_number = type(self.time_limit) in (int, float)
            self._require("time_limit", is_number and self.time_limit > 0, "seconds, above zero")
        if self.seeds is not None:
            words = _words(self.seeds)
            valid = all(word.isdecimal() and len(word) < 10 for word in words)
            self._require("seeds", bool(words) and valid, 'whole numbers, such as "0 1 2"')
            self.seeds = list(dict.fromkeys(map(int, words)))
        if self.arms is not None:
            self._require("arms", bool(_words(self.arms)), 'names, such as "baseline"')
            self.arms = _words(self.arms)
        self._require("gpus", type(self.gpus) is int and self.gpus > 0, "a whole number from 1")
        self._require("cluster", self.cluster in (None, *CLUSTERS), " or ".join(CLUSTERS))
        self._require("slurm", not self.slurm or self.cluster == "slurm", "it with CLUSTER=slurm")
        self.slurm = self._sbatch_options()

    def _sbatch_options(self) -> dict[str, Any]:
        """Under submitit's names for them. One without a value is a flag."""
        options = self.slurm or {}
        if not isinstance(options, Mapping):
            pairs = (word.partition("=") for word in str(options).split())
            options = {name: value if sign else True for name, sign, value in pairs}
        is_plain = all(re.fullmatch(r"[a-z_-]+=.+", f"{k}={v}") for k, v in options.items())
        self._require("slurm", is_plain, 'sbatch\'s long options, such as "partition=gpu"')
        return {name.lstrip("-").replace("-", "_"): value for name, value in options.items()}

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise InputError(f"{name} is {getattr(self, name)!r}. Give {wanted}.")

    @classmethod
    def from_notebook(cls, variables: Mapping[str, Any], *own: str) -> Self:
        """From a notebook's `globals()`, where `own` names its further parameters.

        Refuses unknown names, of which papermill only warns.
        """
        names = [field.name for field in fields(cls)]
        for cell in variables.get("In", []):
            nodes = ast.walk(ast.parse(cell)) if cell.startswith(_PAPERMILL_CELL) else ()
            for node in nodes:
                is_set = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
                if is_set and (name := ast.unparse(node)) not in [*names, *own]:
                    likely = difflib.get_close_matches(name, [*names, *own]) or names
                    raise InputError(f"No parameter is named {name}. Try {', '.join(likely)}.")
        return cls(**{name: variables[name] for name in names})


def project_path(path: str | Path) -> Path:
    """Relative paths mean the same to make and to a kernel, which starts in notebooks/."""
    here = Path.cwd()
    return (here.parent if here.name == "notebooks" else here) / Path(path).expanduser()


def _words(value: Any) -> list[str]:
    if isinstance(value, list | tuple | range):
        return [str(item) for item in value]
    return str(value).replace(",", " ").split()
