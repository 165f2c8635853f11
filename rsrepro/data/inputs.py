"""The images that a user points `detect` at, each under a name of its own."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rsrepro.data.images import IMAGE_SUFFIXES
from rsrepro.data.readers.folders import files_below
from rsrepro.data.readers.layouts import read_dataset
from rsrepro.data.writers import PICTURE_ENDING
from rsrepro.errors import InputError


def named_images(paths: Sequence[Path], split: str | None = None) -> dict[str, Path]:
    """Files, and every image below folders; or one `split` of a data set.

    A name is the file's stem. Files that share one get as many of their folders as tell them
    apart, and within one folder their extensions.
    """
    if split is not None:
        if len(paths) > 1:
            raise InputError("--split picks from one data set. Give only that set's folder.")
        images = read_dataset(paths[0]).split(split)
        return {image.name: image.source for image in images if isinstance(image.source, Path)}
    by_stem: dict[str, dict[Path, Path]] = defaultdict(dict)
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Give images, or folders of them.")
        files = [path]
        if path.is_dir():
            below = files_below(path, IMAGE_SUFFIXES)
            files = [file for file in below if not file.name.endswith(PICTURE_ENDING)]
        if not files:
            raise InputError(f"{path}: no images. Give files ending {', '.join(IMAGE_SUFFIXES)}.")
        for file in files:
            by_stem[file.stem][file.parent.resolve() / file.name] = file
    named: dict[str, Path] = {}
    for namesakes in by_stem.values():
        for name, file in zip(_distinct_names(list(namesakes)), namesakes.values(), strict=True):
            if named.setdefault(name, file) != file:
                raise InputError(f"{named[name]} and {file} would share a name. Rename one.")
    return named


def _distinct_names(files: list[Path]) -> list[str]:
    stems = [file.with_suffix("") for file in files]
    paths = stems if len(set(stems)) == len(stems) else files
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return [Path(*path.parts[-depth:]).as_posix() for path in paths]
