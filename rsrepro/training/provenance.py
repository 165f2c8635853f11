"""What a run was made from: its configuration, the code, and the libraries."""

import ast
import hashlib
import json
import platform
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
import torch
lazy import timm
lazy import torchvision

from rsrepro.errors import InputError
from rsrepro.training.arm import Arm

_PACKAGE = Path(__file__).parents[1]
# Not data/readers: whatever they change shows in the data's fingerprint.
_TRAINING_CODE = (
    *("boxes/**", "data", "data/generated"),
    *("losses/**", "metrics/**", "models/**", "training/**"),
)
_PLAIN = (bool, int, float, str, type(None))


def digest(facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def _parts(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each value in nested dataclasses and sequences, under a dotted name."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    yield path, value
    if is_dataclass(value) and not isinstance(value, type):
        for field in fields(value):
            yield from _parts(getattr(value, field.name), f"{path}.{field.name}".lstrip("."))
    elif isinstance(value, tuple | list) and not _is_plain(value):
        for index, item in enumerate(value):
            yield from _parts(item, f"{path}.{index}")


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if type(value) in (tuple, list) else type(value) in _PLAIN


def describe(arm: Arm) -> dict[str, Any]:
    """The whole configuration as flat JSON. A part's own entry is the name of its class."""
    return {
        path: json.loads(json.dumps(value)) if _is_plain(value) else type(value).__name__
        for path, value in _parts(arm, "")
        if path not in ("", "name")
    }


def differences(before: Arm, after: Arm) -> dict[str, list[Any]]:
    """[before, after] for each setting in which two arms differ."""
    old, new = describe(before), describe(after)
    return {key: [old.get(key), new.get(key)] for key in old | new if old.get(key) != new.get(key)}


def has_outside_code(arm: Arm) -> bool:
    """Whether some part, such as a loss written in a notebook, lies beyond `code_fingerprint`."""
    return not all(
        _is_plain(value)
        or type(value) in (tuple, list)
        or (is_dataclass(value) and type(value).__module__.startswith("rsrepro."))
        for _, value in _parts(arm, "")
    )


def source_digest(package: Path = _PACKAGE) -> str:
    """Changes with any code that trains or scores, but not with comments, docstrings or layout."""
    sources = {}
    for path in {path for folder in _TRAINING_CODE for path in package.glob(f"{folder}/[!.]*.py")}:
        tree = ast.parse(path.read_bytes(), path)
        for node in ast.walk(tree):
            documented = ast.Module | ast.ClassDef | ast.FunctionDef
            if isinstance(node, documented) and ast.get_docstring(node) is not None:
                del node.body[0]
        sources[path.relative_to(package).as_posix()] = ast.unparse(tree)
    return digest(sources)


_SOURCE_AT_IMPORT = source_digest()


def code_fingerprint() -> str:
    """The digest of the code that this process runs."""
    if source_digest() != _SOURCE_AT_IMPORT:
        raise InputError(
            "rsrepro's source was edited after it was imported, so this process would train the "
            "old code under the new code's name. Restart the kernel, or run the command again."
        )
    return _SOURCE_AT_IMPORT


def commit() -> str | None:
    """The checkout's commit, marked if the package differs from it. None outside a checkout."""
    if not ((_PACKAGE.parent / ".git").exists() and shutil.which("git")):
        return None

    def git(*arguments: str) -> str:
        done = subprocess.run(["git", *arguments], cwd=_PACKAGE, capture_output=True, text=True)
        return done.stdout.strip() if done.returncode == 0 else ""

    head = git("rev-parse", "--short=12", "HEAD")
    return head + ("+edits" if git("status", "--porcelain", ".") else "") if head else None


def versions() -> dict[str, str]:
    libraries = (torch, torchvision, timm, np, cv2, shapely)
    named = {library.__name__: str(library.__version__) for library in libraries}
    return {"python": platform.python_version(), **named}
