"""Ultralytics' YOLO folders, with horizontal or oriented boxes, and labelImg's YOLO format."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
lazy import yaml

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.images import IMAGE_SUFFIXES, image_extent
from rsrepro.data.readers.folders import SPLIT_FOLDERS, child, entries, files_below, start_of
from rsrepro.data.readers.labels import (
    Label,
    background,
    horizontal,
    labelled_image,
    lines,
    numbers,
    read_labels_file,
)
from rsrepro.data.readers.pairing import left_out_notes, no_image, tested_on_val
from rsrepro.data.readers.problems import one_of_many
from rsrepro.errors import InputError

DESCRIPTION = "YOLO (images and labels, with or without a data.yaml)"
_NAME_FILES = ("classes.txt", "classes.names", "obj.names")
_ROW = re.compile(rb"(?m)^\W{0,8}\d[\d.e+]{0,24}([ \t]+-?([01]?[.,]\d+|[01]\.?|[\d.]+e-\d+)){4}\s")
_MOST_YAML_BYTES = 2**20
_MOST_SHARE = 2  # A corner may lie outside its image, but not so far that it must be in pixels.


def read_labels(path: Path, image: Path, names: dict[int, str] | None) -> LabelledImage:
    """Rows of `class x y width height` or `class x1 y1 … x4 y4`, as shares of the image."""
    labels, extent = [], image_extent(image)
    for line, text in lines(path):
        with one_of_many:
            kind, *shares = numbers(text.split(), path, line)
            if len(shares) not in (4, 8):
                raise InputError(
                    f"{path}, line {line}: {len(shares) + 1} fields. Write a class's number, and "
                    "then a centre, width and height, or four corners."
                )
            if max(map(abs, shares)) > _MOST_SHARE:
                raise InputError(
                    f"{path}, line {line}: these look like pixels. Divide each x by the image's "
                    "width and each y by its height."
                )
            if kind < 0 or kind % 1 or (names is not None and kind not in names):
                raise InputError(
                    f"{path}, line {line}: no class has the number {kind:g}. Classes count from 0, "
                    "in the order of their names in data.yaml or classes.txt."
                )
            name = names[int(kind)] if names else str(int(kind))
            points = np.reshape(shares, (-1, 2)) * extent
            if len(points) == 2:
                edges = [*points[0] - points[1] / 2, *points[0] + points[1] / 2]
                labels.append(horizontal(edges, name, line))
            else:
                labels.append(Label(points.ravel().tolist(), name, line))
    return labelled_image(path, labels)


def recognise(folder: Path) -> bool:
    if _descriptions(folder):
        return True
    places = [_labels_for(images, folder) for images in _image_folders(folder).values()]
    files = (path for place in places for path in entries(place) if path.suffix.lower() == ".txt")
    return any(map(_has_rows, islice(files, 1000)))


def _has_rows(path: Path) -> bool:
    """Unlike a list of names, or a README."""
    return bool(_ROW.search(start_of(path) + b"\n"))


def has_split(_folder: Path) -> bool:
    return True  # A table makes one.


def read(folder: Path) -> Dataset:
    """An image without a label file is background."""
    file, described = _description(folder)
    places: dict[str, list[Path]] = {}
    for split in ("train", "val", "test") if file else ():
        given = described.get(split) or []
        for entry in given if isinstance(given, list) else [given]:
            if place := _find(folder, described.get("path"), entry):
                places.setdefault(split, []).append(place)
            elif split != "test":  # Exporters name a test folder even where they made none.
                raise InputError(f"{file}: the images for `{split}` are not there. Mend its path.")
    places = places or {split: [place] for split, place in _image_folders(folder).items()}
    names = _names(file, described, [folder, *(p for some in places.values() for p in some)])
    known: dict[Path, LabelledImage] = {}
    splits = {
        split: [image for place in some for image in _images(place, folder, names, known)]
        for split, some in places.items()
    }
    for split in [name for name, some in splits.items() if _lack_labels(some)]:
        if split == "test":  # Its labels are often withheld.
            del splits[split]
            continue
        with one_of_many:
            raise InputError(
                f"{places[split][0]}: no image here has a label file. Put them beside the images, "
                "or in a folder named labels that is laid out as images is."
            )
    if "val" in splits and splits["val"] == splits.get("train"):  # Its way to have no split.
        del splits["val"]
    notes = tuple(left_out_notes(known.values()))
    return tested_on_val(Dataset(folder.resolve().name, splits, notes=notes))


def _lack_labels(images: Sequence[LabelledImage]) -> bool:
    return not any(image.label_file for image in images)


def _descriptions(folder: Path) -> list[Path]:
    files = [path for path in entries(folder) if path.suffix.lower() in (".yaml", ".yml")]
    files = [path for path in files if re.search(rb"(?m)^\W{0,4}(names|nc)\s*:", start_of(path))]
    return [path for path in files if path.stem.lower() in ("data", "dataset")] or files


def _description(folder: Path) -> tuple[Path | None, dict[str, Any]]:
    """Every value is read as text, so a class named "no" stays that, and nothing in it runs."""
    files = _descriptions(folder)
    if len(files) > 1:
        raise InputError(
            f"{files[0]} and {files[1].name} both name classes. Keep one as data.yaml."
        )
    for file in files:
        try:
            described = yaml.load(read_labels_file(file, _MOST_YAML_BYTES), yaml.BaseLoader)
            return file, dict(described.items())
        except (yaml.YAMLError, RecursionError, AttributeError) as error:
            mark = getattr(error, "problem_mark", None)
            raise InputError(
                f"{file}, line {mark.line + 1 if mark else 1}: unreadable YAML. Mend it, and save "
                "it as UTF-8."
            ) from None
    return None, {}


def _names(
    file: Path | None, described: dict[str, Any], places: Sequence[Path]
) -> dict[int, str] | None:
    """By number, from the description or a list of names. None leaves the numbers as names."""
    if "names" in described:
        given = described["names"]
        named = dict(enumerate(given)) if isinstance(given, list) else given
        if not isinstance(named, dict) or not all(
            str(key).isdecimal() and isinstance(name, str) and name.strip()
            for key, name in named.items()
        ):
            raise InputError(f"{file}: give `names` as a list, or as rows such as `0: ship`.")
        return {int(key): name for key, name in named.items()}
    root = places[0]
    folders = [root, *(_labels_for(place, root) for place in places[1:]), child(root, "labels")]
    for folder in filter(None, folders):
        for path in filter(None, (child(folder, name) for name in _NAME_FILES)):
            return dict(enumerate(text for _, text in lines(path)))
    return None


def _image_folders(root: Path) -> dict[str, Path]:
    found = {
        split: place
        for name, split in SPLIT_FOLDERS.items()
        if (place := child(root, "images", name) or child(root, name, "images"))
    }
    place = child(root, "images") or root
    has_images = place.is_dir() and any(p.suffix.lower() in IMAGE_SUFFIXES for p in entries(place))
    return found or ({"all": place} if has_images else {})


def _find(root: Path, base: object, entry: object) -> Path | None:
    """A described path is often another machine's, so its ending is sought under `root` first."""
    if not isinstance(entry, str):
        return None
    written = PurePosixPath(*(x.replace("\\", "/") for x in (base, entry) if isinstance(x, str)))
    parts = [part for part in written.parts if part not in ("/", "..")]
    own = len([part for part in PurePosixPath(entry.replace("\\", "/")).parts if part != ".."])
    for start in range(len(parts) - min(own, 2) + 1):
        if found := child(root, *parts[start:]):
            return found
    return root / written if (root / written).exists() else None


def _labels_for(images: Path, root: Path) -> Path:
    """The folder whose last part named "images" is "labels" instead, or else the same one."""
    for folder in [images, *images.parents]:
        if folder.name.lower() == "images":
            return child(folder.parent, "labels", *images.relative_to(folder).parts) or images
        if folder == root:
            break
    return images


def _images(
    place: Path, root: Path, names: dict[int, str] | None, known: dict[Path, LabelledImage]
) -> list[LabelledImage]:
    """Of a folder, or of a file that lists them."""
    files: dict[str, Path] = {}
    found = files_below(place, IMAGE_SUFFIXES) if place.is_dir() else _listed(place, root)
    for path in found:
        with one_of_many:
            within = path.relative_to(place if place.is_dir() else path.parent)
            if files.setdefault(name := within.with_suffix("").as_posix(), path) != path:
                raise InputError(f"{files[name]} and {path} share a name. Rename one.")
    texts = {
        folder: {
            p.stem: p for p in entries(_labels_for(folder, root)) if p.suffix.lower() == ".txt"
        }
        for folder in {path.parent for path in files.values()}
    }
    for name, path in files.items():
        label_file = texts[path.parent].pop(path.stem, None)
        if path not in known:
            with one_of_many:
                known[path] = (
                    replace(read_labels(label_file, path, names), name=name, source=path)
                    if label_file
                    else background(name, path)
                )
    for unused in texts.values() if place.is_dir() else ():
        for label_file in unused.values():
            if _has_rows(label_file):
                no_image(label_file)
    return [known[path] for path in files.values() if path in known]


def _listed(file: Path, root: Path) -> list[Path]:
    paths = []
    for line, text in lines(file):
        with one_of_many:
            beside = file.parent / text.replace("\\", "/")
            is_beside = not Path(text).is_absolute() and beside.is_file()
            if not (path := beside if is_beside else _find(root, None, text)):
                raise InputError(
                    f"{file}, line {line}: there is no image {text[:80]!r}. "
                    "Add the image, or remove the line."
                )
            paths.append(path)
    return paths
