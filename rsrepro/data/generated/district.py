"""Generated scenes that are larger than a tile, as DOTA's are, and some that are smaller."""

from functools import partial

import numpy as np

from rsrepro.data.dataset import Dataset, LabelledImage
from rsrepro.data.generated import generated_dataset
from rsrepro.data.generated.airport import Airport

_GRIDS = ((1, 3), (1, 1), (3, 2), (1, 2))  # Rows and columns of airport scenes.


def district_dataset(train: int = 40, test: int = 4) -> Dataset:
    def scene(seed: tuple[int, int], name: str) -> LabelledImage:
        rows, columns = _GRIDS[seed[1] % len(_GRIDS)]
        seeds = [(seed[0], 101 * seed[1] + index) for index in range(rows * columns)]
        parts = [Airport.plan(one).labelled(name) for one in seeds]
        origins = [Airport.extent * [i % columns, i // columns] for i in range(len(parts))]
        return LabelledImage(
            name,
            np.concatenate([part.corners + at for part, at in zip(parts, origins, strict=True)]),
            tuple(kind for part in parts for kind in part.classes),
            np.concatenate([part.difficult for part in parts]),
            partial(_draw, parts, columns),
        )

    return generated_dataset(scene, train, test)


def _draw(parts: list[LabelledImage], columns: int) -> np.ndarray:
    drawn = [part.pixels() for part in parts]
    return np.vstack([np.hstack(drawn[i : i + columns]) for i in range(0, len(drawn), columns)])
