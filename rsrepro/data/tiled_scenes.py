"""Large scenes as a data set of tiles with horizontal boxes, as Wei et al. prepare DOTA."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path

import cv2
import numpy as np
import shapely
from tqdm import tqdm

from rsrepro.boxes.corners import from_bounds, untangle
from rsrepro.data.dataset import Dataset, LabelledImage, Source
from rsrepro.data.drawing import write_picture
from rsrepro.data.images import scene_threads
from rsrepro.data.tiles import Tile, stepped_tiles
from rsrepro.errors import InputError
from rsrepro.files import write_text


@dataclass(frozen=True)
class Tiling:
    """A cut object stays in a tile that holds at least `keep` of its area."""

    size: int = 1024
    overlap: int = 100
    keep: float = 0.7

    def __post_init__(self) -> None:
        if not 0 <= self.overlap < self.size or not 0 < self.keep <= 1:
            raise InputError(f"{self}: give an overlap below the size, and keep a share in (0, 1].")

    def tiles(self, extent: Sequence[int]) -> list[Tile]:
        return stepped_tiles(extent[0], extent[1], self.size, self.overlap)


@dataclass(frozen=True, eq=False, kw_only=True)
class TileImage(LabelledImage):
    """A `tile` of a `scene`, whose labels are horizontal boxes. `objects` index the scene's."""

    scene: LabelledImage
    tile: Tile
    objects: np.ndarray

    @cached_property
    def extent(self) -> np.ndarray:
        return self.tile.extent

    @cached_property
    def digest(self) -> str:
        place = [*self.tile.origin.tolist(), *self.tile.extent.tolist()]
        return sha256(f"{self.scene.digest} {place}".encode()).hexdigest()


def scene_indices(images: Sequence[LabelledImage]) -> np.ndarray:
    """(N,): the scene of each tile, in order of appearance. A whole image is its own scene."""
    seen: dict[LabelledImage, int] = {}
    scenes = (image.scene if isinstance(image, TileImage) else image for image in images)
    return np.array([seen.setdefault(scene, len(seen)) for scene in scenes])


def scenes_of(images: Sequence[LabelledImage]) -> list[LabelledImage]:
    """The scenes that `scene_indices` count."""
    return list(dict.fromkeys(i.scene if isinstance(i, TileImage) else i for i in images))


def tiled(dataset: Dataset, tiling: Tiling, cache: Path) -> Dataset:
    """Each scene's tiles, in its split, with the mean and deviation of the training pixels.

    A scene is decoded once, ever: its tiles and the sums of its pixels stay under `cache`.
    """
    scenes = list(dict.fromkeys(scene for part in dataset.splits.values() for scene in part))
    with scene_threads() as pool:
        work = pool.map(partial(_cut, tiling=tiling, cache=cache), scenes)
        progress = tqdm(work, "tiling", len(scenes), unit="scene", delay=2)
        cut = dict(zip(scenes, progress, strict=True))
    splits = {
        name: [tile for scene in part for tile in cut[scene][0]]
        for name, part in dataset.splits.items()
    }
    trained = dataset.splits.get("train") or scenes
    count, total, squares = np.sum([cut[scene][1] for scene in trained], axis=0)
    mean = total / count
    deviation = np.sqrt(np.maximum(squares / count - mean**2, 1))
    colours = tuple(mean.round(2).tolist()), tuple(deviation.round(2).tolist())
    used = {*trained, *dataset.splits.get("test", [])}
    lost = sum(len(s.classes) - len({i for t in cut[s][0] for i in t.objects}) for s in used)
    notes = (
        f"The images are tiles of {len(used)} scenes, {tiling.size} px wide and overlapping by "
        f"{tiling.overlap}. Objects of which no tile holds {tiling.keep:.0%}: {lost}.",
        "Red, green and blue are normalised by means of {} and deviations of {}.".format(*colours),
    )
    return replace(dataset, splits=splits, colours=colours, notes=dataset.notes + notes)


def _cut(scene: LabelledImage, tiling: Tiling, cache: Path) -> tuple[list[TileImage], np.ndarray]:
    """A scene's tiles, and the (3, 3) count, sum and sum of squares of each of its colours."""
    if not isinstance(scene.source, Path):  # A drawn scene has no content to key a cache by.
        pixels = scene.pixels()
        tiles = tiling.tiles(pixels.shape[1::-1])
        sources = [partial(tile.cut, pixels) for tile in tiles]
        return _labelled(scene, tiles, sources, tiling.keep), _moments(pixels)
    folder = cache / f"{tiling.size}-{tiling.overlap}" / scene.digest[:16]
    facts = folder / "scene.json"  # Written last, so it stands for a whole scene.

    def path_of(tile: Tile) -> Path:
        return folder / "{}_{}.png".format(*tile.origin)

    known = json.loads(facts.read_bytes()) if facts.exists() else None
    if not known or not all(path_of(tile).exists() for tile in tiling.tiles(known["extent"])):
        pixels = scene.pixels()
        known = {"extent": pixels.shape[1::-1], "moments": _moments(pixels).tolist()}
        for tile in tiling.tiles(known["extent"]):
            write_picture(path_of(tile), tile.cut(pixels))
        write_text(facts, json.dumps(known))
    tiles = tiling.tiles(known["extent"])
    paths = [path_of(tile) for tile in tiles]
    return _labelled(scene, tiles, paths, tiling.keep), np.array(known["moments"])


def _moments(pixels: np.ndarray) -> np.ndarray:
    mean, deviation = (np.ravel(x) for x in cv2.meanStdDev(pixels))
    return pixels[..., 0].size * np.array([np.ones(3), mean, deviation**2 + mean**2])


def _labelled(
    scene: LabelledImage, tiles: list[Tile], sources: Sequence[Source], keep: float
) -> list[TileImage]:
    """What lies beyond the scene's own frame is no part of an object."""
    frame = shapely.box(0, 0, *tiles[-1].origin + tiles[-1].extent)
    outlines = shapely.make_valid(shapely.polygons(untangle(scene.corners)))
    outlines = shapely.intersection(outlines, frame)
    seen = np.flatnonzero(shapely.area(outlines) > 0)
    outlines = outlines[seen]
    whole = _some(scene, seen, shapely.bounds(outlines))
    tree, images = shapely.STRtree(outlines), []
    for tile, source in zip(tiles, sources, strict=True):
        window = shapely.box(*tile.origin, *tile.origin + tile.extent)
        near = np.sort(tree.query(window))
        parts = shapely.intersection(outlines[near], window)
        kept = shapely.area(parts) >= (keep - 1e-9) * shapely.area(outlines[near])
        own = _some(whole, near[kept], shapely.bounds(parts[kept]) - np.tile(tile.origin, 2))
        name = "{}_{}_{}".format(scene.name, *tile.origin)
        labels = own.corners, own.classes, own.difficult
        images.append(TileImage(name, *labels, source, scene=whole, tile=tile, objects=near[kept]))
    return images


def _some(image: LabelledImage, objects: np.ndarray, edges: np.ndarray) -> LabelledImage:
    return replace(image.only(objects.tolist()), corners=from_bounds(edges))
