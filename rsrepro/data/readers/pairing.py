"""Images paired with their label files, and gathered into splits."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.images import IMAGE_SUFFIXES
from rsrepro.data.readers.folders import files_by_stem
from rsrepro.data.readers.labels import lines
from rsrepro.data.readers.problems import collected, collecting, one_of_many, warn
from rsrepro.errors import InputError


def no_image(label_file: Path) -> None:
    with one_of_many:
        raise InputError(
            f"{label_file}: the data set has no image of that name. "
            "Add the image, or remove the label file."
        )


def tested_on_val(dataset: Dataset) -> Dataset:
    """Without test images, the validation images serve as those."""
    splits = dataset.splits
    if "val" not in splits or splits.get("test"):
        return dataset
    tested = set(splits["val"])
    train = [image for image in splits.get("train", []) if image not in tested]
    return replace(dataset, splits=splits | {"train": train, "test": splits["val"]})


def left_out_notes(images: Iterable[LabelledImage], unlabelled: int = 0) -> list[str]:
    counts = {
        "Boxes of zero area skipped": sum(len(image.skipped) for image in images),
        "Images left out because they have no label file": unlabelled,
    }
    return [f"{what}: {count}." for what, count in counts.items() if count]


def paired_images(
    image_folder: Path | None,
    label_folder: Path | None,
    suffix: str,
    read_labels: Callable[[Path], LabelledImage],
    wanted: Set[str] | None = None,
) -> tuple[dict[str, LabelledImage], int]:
    """The labelled images by stem, and the number with no label file; of all, or those `wanted`."""
    image_files = files_by_stem(image_folder, IMAGE_SUFFIXES)
    label_files = files_by_stem(label_folder, [suffix])
    for stem in sorted(label_files.keys() - image_files.keys()):
        no_image(label_files[stem])
    wanted = image_files.keys() if wanted is None else wanted
    for stem in (unlabelled := sorted(wanted - label_files.keys())):
        warn(f"{image_files[stem]}: it has no label file, so it is left out.")
    return _read(wanted, image_files, label_files, read_labels), len(unlabelled)


def _read(
    stems: Set[str],
    image_files: dict[str, Path],
    label_files: dict[str, Path],
    read_labels: Callable[[Path], LabelledImage],
) -> dict[str, LabelledImage]:
    images = {}
    for stem in sorted(stems & label_files.keys()):
        with one_of_many:
            images[stem] = replace(read_labels(label_files[stem]), source=image_files[stem])
    return images


def split_dataset(
    name: str,
    folders: Mapping[str, tuple[Path | None, Path | None]],
    suffix: str,
    read_labels: Callable[[Path], LabelledImage],
) -> Dataset:
    """A set whose splits each have a folder of images and one of labels."""
    paired = {split: paired_images(*two, suffix, read_labels) for split, two in folders.items()}
    splits = {split: list(images.values()) for split, (images, _) in paired.items()}
    images = (image for part in splits.values() for image in part)
    notes = left_out_notes(images, sum(unlabelled for _, unlabelled in paired.values()))
    return Dataset(name, splits, notes=tuple(notes))


def listed_dataset(
    name: str,
    image_folder: Path | None,
    label_folder: Path | None,
    list_folder: Path | None,
    read_labels: Callable[[Path], LabelledImage],
    only: Sequence[str] = (),
) -> Dataset:
    """A set of images, XML labels and lists of names. Each list, or `only` some, is a split.

    `trainval` is the training split where it exists. With no lists, the one split is `all`.
    """
    image_files = files_by_stem(image_folder, IMAGE_SUFFIXES)
    lists = {
        stem.lower(): _listed_names(path, image_files)
        for stem, path in files_by_stem(list_folder, [".txt"]).items()
        if not only or stem.lower() in only
    } or {"all": sorted(image_files)}
    if "trainval" in lists:
        lists["train"] = lists["trainval"]
    listed = {stem for stems in lists.values() for stem in stems}
    images, unlabelled = paired_images(image_folder, label_folder, ".xml", read_labels, listed)
    notes = left_out_notes(images.values(), unlabelled)
    splits = {key: [images[s] for s in stems if s in images] for key, stems in lists.items()}
    if unlisted := image_files.keys() - listed:
        notes.append(f"Images left out because no split lists them: {len(unlisted)}.")
        if problems := collected():  # A check counts all that is on disk.
            with collecting(problems.harmless):
                label_files = files_by_stem(label_folder, [".xml"])
                splits["unlisted"] = [
                    *_read(unlisted, image_files, label_files, read_labels).values()
                ]
    return Dataset(name, splits, notes=tuple(notes))


def _listed_names(path: Path, image_files: dict[str, Path]) -> list[str]:
    names = set()
    for line, text in lines(path):
        with one_of_many:
            stem = text if text in image_files else Path(text).stem
            if stem not in image_files:
                raise InputError(
                    f"{path}, line {line}: no image is named {text[:80]!r}. "
                    "Add the image, or remove the line."
                )
            names.add(stem)
    return sorted(names)
