"""Drawn scenes: the data that needs no download."""

from collections.abc import Callable

from rsrepro.data.dataset import Dataset, LabelledImage


def generated_dataset(
    scene: Callable[[tuple[int, int], str], LabelledImage], train: int, test: int
) -> Dataset:
    """So many scenes for each split, each made from a seed of its own and a name."""
    splits = {
        name: [scene((part, index), f"{name}{index:04}") for index in range(count)]
        for part, (name, count) in enumerate([("train", train), ("test", test)])
    }
    return Dataset("generated", splits, generated=True)
