from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import image_of, square

from rsrepro.boxes.corners import signed_areas, to_corners
from rsrepro.boxes.detections import Detections
from rsrepro.boxes.nms import nms
from rsrepro.data.crops import Crops, _jitter
from rsrepro.data.dataset import Dataset
from rsrepro.data.generated.airport import airport_dataset
from rsrepro.data.generated.harbour import harbour_dataset
from rsrepro.data.tiles import tiles
from rsrepro.data.views import Views


def painted(corners, width=163, height=151):
    """A white box on black, in which each pixel holds the exact share that the box covers."""
    y, x = np.mgrid[:height, :width]
    cover = shapely.area(
        shapely.intersection(shapely.box(x, y, x + 1, y + 1), shapely.Polygon(corners))
    )
    pixels = np.repeat(np.rint(200 * cover)[..., None], 3, axis=2).astype(np.uint8)
    return image_of([corners], source=lambda: pixels)


@pytest.mark.parametrize(
    ("zoom", "offset", "rotate"), [(None, 0, 0), (0.63, 0, 0), (1.0, 1, 1), (1.4, 0, 0.5)]
)
def test_boxes_follow_their_objects_to_a_quarter_of_a_pixel(zoom, offset, rotate):
    image = painted(to_corners(np.array([[70.3, 81.6, 44, 18, 0.5]]))[0])
    image = replace(image, corners=image.corners - offset)
    views = Views(160, zoom, near_objects=0.4, near_clutter=0.3, colour_jitter=0, rotate=rotate)
    checked, poses = 0, set()
    for crop in Crops(Dataset("one", {"train": [image]}, label_offset=offset), views).batch(
        seed=0, step=0, count=120
    ):
        if not len(crop.corners) or crop.corners.min() < 2 or crop.corners.max() > 158:
            continue
        # Find the box in the pixels by their moments: a side l has variance l² / 12.
        mass = crop.pixels[..., 0].ravel().astype(float)
        points = np.mgrid[:160, :160][::-1].reshape(2, -1) + 0.5
        variances, axes = np.linalg.eigh(np.cov(points, aweights=mass, ddof=0))
        width, length = np.sqrt(12 * variances)
        centre, angle = np.average(points, axis=1, weights=mass), np.arctan2(*axes[::-1, 1])
        seen = to_corners(np.array([[*centre, length, width, angle]]))[0]
        assert np.linalg.norm(seen[:, None] - crop.corners[0], axis=-1).min(axis=1).max() < 0.25
        poses.add(tuple(np.sign(np.diff(crop.corners[0], axis=0)[:2]).ravel()))
        checked += 1
    assert checked > 40
    assert len(poses) == 8


def test_a_batch_depends_only_on_its_seed_and_step(rng):
    pixels = rng.integers(0, 255, (90, 120, 3), np.uint8)
    image = image_of([square(40, 40)], source=lambda: pixels)
    crops = Crops(Dataset("one", {"train": [image]}), Views(32, 1.0))

    def batch(seed, step):
        return np.stack([crop.pixels for crop in crops.batch(seed, step, 4)]).tobytes()

    first = batch(0, 5)
    assert len({first, batch(1, 5), batch(0, 6)}) == 3
    assert batch(0, 5) == first


def test_crops_near_clutter_find_the_one_busy_place(rng):
    calm = np.full((200, 300, 3), 100, np.uint8)
    busy = calm.copy()
    busy[40:72, 240:272] = rng.choice([0, 255], (32, 32, 1))
    images = [image_of([], source=lambda: calm), image_of([], source=lambda: busy)]
    views = Views(32, 1.0, near_clutter=1, colour_jitter=0)
    crops = Crops(Dataset("two", {"train": images}), views).batch(0, 0, 200)
    assert np.mean([crop.pixels.max() > 150 for crop in crops]) > 0.95


def test_colour_jitter_by_hand():
    # The greys are 29.9 and 58.7, with a mean of 44.3.
    pixels = np.array([[[100, 0, 0], [0, 100, 0]]], np.uint8)
    assert _jitter(pixels, saturation=0, contrast=0.5, brightness=2).tolist() == [
        [[74] * 3, [103] * 3]
    ]


@pytest.mark.parametrize("largest", [None, 128])
@pytest.mark.parametrize(("width", "height"), [(20, 30), (64, 64), (65, 300), (501, 333)])
def test_tiles_cover_every_pixel_and_report_each_object_once(rng, width, height, largest):
    pixels = rng.integers(1, 255, (height, width, 3), np.uint8)
    rebuilt = np.zeros((height + 256, width + 256, 3), np.uint8)
    objects = np.array(
        [square(x, y) for x in range(0, width - 9, 13) for y in range(0, height - 9, 13)]
    )
    parts = []
    for tile in tiles(width, height, Views(64, tile_overlap=0.25, largest_tile=largest)):
        (x, y), (across, down) = tile.origin, tile.extent
        assert max(across, down) <= (largest or 64)
        rebuilt[y : y + down, x : x + across] = tile.cut(pixels)
        seen = objects - tile.origin + rng.uniform(-1, 1, (len(objects), 1, 2))
        parts.append(tile.own(Detections(seen, rng.random(len(seen)), np.zeros(len(seen), int))))
    assert np.array_equal(rebuilt[:height, :width], pixels)
    assert len(nms(Detections.join(parts), 0.2)) == len(objects)


def test_generated_harbours_resemble_hrsc2016():
    dataset = harbour_dataset()
    images, ships = dataset.split("train"), dataset.rectangles("train")
    # HRSC2016's training set: 2.8 ships an image, median length 334 px and median aspect 6.2.
    assert len(ships) / len(images) == pytest.approx(2.8, rel=0.15)
    assert np.median(ships[:, 2]) == pytest.approx(334, rel=0.15)
    assert np.median(ships[:, 2] / ships[:, 3]) == pytest.approx(6.2, rel=0.1)
    moored_together = 0
    for image in images:
        hulls = shapely.polygons(image.corners)
        assert shapely.area(shapely.union_all(hulls)) == pytest.approx(
            signed_areas(image.corners).sum()
        )
        moored_together += ((shapely.distance(hulls[:, None], hulls) < 10).sum(axis=1) > 1).sum()
    assert moored_together > len(ships) / 4
    assert np.array_equal(images[0].pixels(), harbour_dataset(1, 1).split("train")[0].pixels())


def test_generated_airports_have_square_planes_and_dense_car_parks():
    dataset = airport_dataset(20, 1)
    boxes = dataset.rectangles("train")
    kinds = np.concatenate([image.classes for image in dataset.split("train")])
    assert (boxes[:, 2] / boxes[:, 3])[kinds == "plane"].max() < 1.2
    crowded = 0
    for image in dataset.split("train"):
        bodies = shapely.polygons(image.corners)
        apart = shapely.area(shapely.union_all(bodies)) / shapely.area(bodies).sum()
        assert apart == pytest.approx(1)
        crowded += ((shapely.distance(bodies[:, None], bodies) < 12).sum(axis=1) > 1).sum()
    assert crowded > 0.8 * (kinds == "car").sum() > 100


def test_every_length_has_a_level_of_the_pyramid(rng):
    levels = list(Views(64, 0.5, levels=4).pyramid(np.zeros((400, 640, 3), np.uint8)))
    assert [level.pixels.shape[1] for level in levels] == [320, 160, 80, 40]
    lengths = np.exp(rng.uniform(0, 9, 500))
    # Even when two levels each misjudge a length by a fifth, one of them keeps the box.
    judged = [lengths * level.factors[0] * rng.choice([0.8, 1.2], 500) for level in levels]
    assert np.any([level.answers_for(x) for level, x in zip(levels, judged, strict=True)], 0).all()


def test_boxes_follow_their_objects_into_mosaics_and_up_the_pyramid():
    image = painted(to_corners(np.array([[70.3, 81.6, 100, 40, 0.5]]))[0])
    views = Views(64, 1.0, near_objects=1, colour_jitter=0, rotate=1, mosaic=2, levels=2)
    for view in Crops(Dataset("one", {"train": [image]}), views).batch(0, 0, 10):
        assert view.pixels.shape == (128, 128, 3)
        assert view.halvings.tolist() == [[1, 1], [1, 1]]
        assert 35 < np.linalg.norm(view.corners[:, 1] - view.corners[:, 0], axis=1).max() < 70
        for x, y in view.corners.mean(axis=1).astype(int):
            assert view.pixels[y, x, 0] == 200


def test_a_mosaic_knows_the_level_of_each_crop():
    def image(side, brightness):
        pixels = np.full((400, 400, 3), brightness, np.uint8)
        return image_of([square(170, 170, side)], source=lambda: pixels)

    views = Views(64, 1.0, (1, 1), near_objects=1, colour_jitter=0, mosaic=2, levels=2)
    for view in Crops(Dataset("two", {"train": [image(9, 7), image(90, 8)]}), views).batch(0, 0, 9):
        assert np.array_equal(view.pixels[32::64, 32::64, 0], 7 + view.halvings)


@pytest.mark.parametrize("keep_whole", [False, True])
def test_crops_can_keep_their_object_whole(keep_whole):
    image = painted(to_corners(np.array([[70, 80, 50, 10, 0.2]]))[0])
    views = Views(64, 1.0, (1, 1), near_objects=1, keep_whole=keep_whole)
    corners = np.array(
        [v.corners for v in Crops(Dataset("", {"train": [image]}), views).batch(0, 0, 99)]
    )
    assert (corners.min() >= 0 and corners.max() <= 64) == keep_whole


def test_balance_draws_rare_classes_as_often_as_common_ones():
    black = np.zeros((32, 32, 3), np.uint8)
    names = ["rare"] + ["common"] * 19
    images = [image_of([square(9, 9)], classes=[name], source=lambda: black) for name in names]
    crops = Crops(Dataset("two", {"train": images}), Views(32, 1.0, near_objects=1, balance=1))
    assert np.mean([view.labels for view in crops.batch(0, 0, 400)]) == pytest.approx(0.5, abs=0.08)
