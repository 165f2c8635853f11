import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import image_of, random_rectangles, rsrepro, shapely_iou, square, write_ssdd

from rsrepro.boxes.corners import to_corners
from rsrepro.boxes.detections import Detections
from rsrepro.data.readers.layouts import read_dataset
from rsrepro.errors import InputError
from rsrepro.metrics.ap import curve
from rsrepro.metrics.evaluate import evaluate
from rsrepro.metrics.matching import match
from rsrepro.metrics.scores import named_scores, profiles, resample_weights

BOX = "0 0 10 0 10 10 0 10"


def ranked(corners):
    corners = np.array(corners, dtype=float)
    return Detections(corners, -np.arange(len(corners)), np.zeros(len(corners), int))


def scenes(rng, count):
    images, detections = [], []
    for _ in range(count):
        true = to_corners(random_rectangles(rng, rng.integers(0, 6)))
        guesses = np.concatenate([true, true, to_corners(random_rectangles(rng, 2))])
        guesses += rng.normal(0, 1, (len(guesses), 1, 2))
        images.append(image_of(true, difficult=list(rng.random(len(true)) < 0.2)))
        detections.append(
            Detections(guesses, rng.random(len(guesses)), np.zeros(len(guesses), int))
        )
    return images, detections


def write(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def test_both_kinds_of_ap_by_hand():
    # Of four objects: a hit, a second box on it, a miss, a hit and a hit. The precisions at the
    # hits are 1, 2/4 and 3/5, which interpolate to 1, 0.6 and 0.6 at recalls 1/4, 2/4 and 3/4.
    image = image_of([square(x, 0) for x in (0, 20, 40, 60)])
    found = ranked([square(x, 0) for x in (0, 1, 90, 20, 40)])
    scored = curve(match([image], [found], ["ship"], "ignore")["ship"], 0.5)
    assert scored.all_point() == pytest.approx([(1 + 0.6 + 0.6) / 4])
    assert scored.voc07() == pytest.approx([(3 * 1 + 5 * 0.6) / 11])


def test_a_match_needs_more_than_the_threshold():
    half = [[0, 0], [10, 0], [10, 5], [0, 5]]
    matches = match([image_of([square(0, 0)])], [ranked([half])], ["ship"], "ignore")["ship"]
    assert [curve(matches, iou).all_point().item() for iou in (0.499, 0.5)] == [1, 0]


@pytest.mark.parametrize("difficult", ["ignore", "count"])
def test_the_matcher_equals_a_plain_loop_over_shapely(rng, difficult):
    images, detections = scenes(rng, 30)
    rows = [
        (s, i, c)
        for i, d in enumerate(detections)
        for s, c in zip(d.scores, d.corners, strict=True)
    ]
    taken, expected = set(), []
    for _, index, corners in sorted(rows, key=lambda row: -row[0]):
        ious = shapely_iou(images[index].corners, corners)
        if ious.max(initial=0) <= 0.5:
            expected.append((False, True))
        elif difficult == "ignore" and images[index].difficult[ious.argmax()]:
            expected.append((False, False))
        else:
            again = (index, ious.argmax()) in taken
            expected.append((not again, again))
            taken.add((index, ious.argmax()))
    outcomes = match(images, detections, ["ship"], difficult)["ship"].outcomes(0.5)
    assert list(zip(*outcomes, strict=True)) == expected


def test_a_resample_scores_as_its_images_would(rng):
    images, detections = scenes(rng, 20)
    weights = resample_weights(20, count=5)
    resampled = named_scores(match(images, detections, ["ship"], "ignore"), weights)
    for row, counts in enumerate(weights):
        drawn = np.repeat(np.arange(20), counts)
        chosen = match(
            [images[i] for i in drawn], [detections[i] for i in drawn], ["ship"], "ignore"
        )
        for name, value in named_scores(chosen).items():
            assert resampled[name][row] == pytest.approx(value.item())


def test_ap_by_aspect_keeps_each_band_to_itself():
    slender, elsewhere = to_corners(np.array([[50, 50, 50, 10, 0], [200, 50, 50, 10, 0]]))
    image, found = image_of([square(0, 0), slender]), ranked([elsewhere, square(0, 0), slender])
    bands = profiles(match([image], [found], ["ship"], "ignore"))["ap_by_aspect"]
    assert bands["objects"] == [1, 0, 0, 1, 0, 0]
    assert bands["ap50"] == [100, None, None, 50, None, None]


def test_classes_without_truth_or_detections(tmp_path):
    truth = write(tmp_path / "t", {"a b.txt": f"{BOX} ship 0\n{BOX} plane 0\n{BOX} pool 2"})
    files = {"Task1_Ship.txt": f"a b 0.9 {BOX}", "Task1_car.txt": f"a b 0.9 {BOX}"}
    done = rsrepro("evaluate", truth, write(tmp_path / "d", files), "--iou", 0.5, "--json")
    rows = json.loads(done.stdout)["rows"]
    assert {row["class"]: row["all_point"] for row in rows} == {"plane": 0, "ship": 1, "mean": 0.5}
    assert "no objects to find: car, pool" in done.stderr
    assert evaluate(truth, tmp_path / "d", [0.5], "count").rows[-1]["voc07"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"Task1_boat.txt": f"a 0.9 {BOX}"}, "has: boat.*has: ship"),
        ({"Task1_ship.txt": f"a 0.9 {BOX}\nb 0.9 {BOX}"}, "Task1_ship.txt, line 2: .*'b'"),
        ({"Task1_ship.txt": f"a nan {BOX}"}, "Task1_ship.txt, line 1: 'nan'"),
        ({"Task1_ship.txt": f"a {BOX}"}, "Task1_ship.txt, line 1: 9 fields"),
        ({"ship.txt": ""}, "no Task1_<class>.txt"),
    ],
)
def test_bad_detections_are_errors(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        evaluate(write(tmp_path / "t", {"a.txt": f"{BOX} ship"}), write(tmp_path / "d", files))


def test_evaluate_takes_a_data_sets_split(tmp_path):
    ships = write_ssdd(tmp_path / "ships")
    rows = [
        f"{image.name} 1 {' '.join(map(str, image.corners[0].ravel()))}"
        for image in read_dataset(ships).split("test")
    ]
    found = write(tmp_path / "d", {"Task1_ship.txt": "\n".join(rows)})
    assert evaluate(ships, found).rows[-1]["all_point"] == 0.5
    with pytest.raises(InputError, match="--split"):
        evaluate(ships, found, split="train")


def test_scoring_never_imports_torch():
    code = "import sys, rsrepro.cli, rsrepro.metrics.evaluate; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("difficult", "expected"),
    [
        ("ignore", [0.53948, 0.54130, 0.15837, 0.13203]),
        ("count", [0.51542, 0.51082, 0.15409, 0.12563]),
    ],
)
def test_dotadevkits_scores_on_real_detections(real_data, difficult, expected):
    folder = real_data / "scoring"
    rows = evaluate(folder / "labelTxt", folder / "detections", difficult=difficult).rows
    means = [row[kind] for row in rows if row["class"] == "mean" for kind in ("voc07", "all_point")]
    assert means == pytest.approx(expected, abs=1e-4)
