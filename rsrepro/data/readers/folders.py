"""Finding the files of a data set, whatever their letter case."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from rsrepro.data.readers.problems import one_of_many
from rsrepro.errors import InputError

SPLIT_FOLDERS = {
    "train": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}


def entries(folder: Path) -> list[Path]:
    """A folder's contents in order, without what file managers and archivers leave there."""
    paths = sorted(folder.iterdir(), key=lambda path: path.name)
    return [path for path in paths if not path.name.startswith((".", "__MACOSX"))]


def child(folder: Path, *names: str) -> Path | None:
    """`folder`/`names`… in any letter case, or None."""
    for name in names:
        if not (folder / name).exists():
            present = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (it is quicker)
            name = min((other for other in present if other.lower() == name.lower()), default="")
            if not name:
                return None
        folder /= name
    return folder


def files_below(folder: Path, suffixes: Sequence[str]) -> Iterator[Path]:
    seen: set[Path] = set()

    def below(folder: Path) -> Iterator[Path]:
        seen.add(folder.resolve())  # A link may lead back up.
        for path in entries(folder):
            if not path.is_dir():
                if path.suffix.lower() in suffixes:
                    yield path
            elif path.resolve() not in seen:
                yield from below(path)

    return below(folder)


def files_by_stem(folder: Path | None, suffixes: Sequence[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in entries(folder) if folder else []:
        if path.suffix.lower() in suffixes and found.setdefault(path.stem, path) != path:
            with one_of_many:
                raise InputError(f"{found[path.stem]} and {path.name} share a name. Remove one.")
    return found


def start_of(path: Path) -> bytes:
    """Enough of a file to tell its kind, in lower case, with plain line ends and no zeros."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(2**16).replace(b"\0", b"").replace(b"\r", b"\n").lower()
