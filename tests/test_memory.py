"""A set as large as DOTA, in a laptop's memory."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from helpers import square

SIDE, SCENES, OBJECTS = 13_000, 30, 4_000  # 5,880 tiles, which hold 18 GB of pixels.
TRAIN = """
import resource
from dataclasses import replace
from rsrepro.experiment import Experiment
from rsrepro.papers.dsconv_cbam import DSCONV_CBAM
from rsrepro.settings import Settings

table = Experiment(DSCONV_CBAM, Settings("laptop", "dota", seeds=[0], device="cpu"))
arm = table.baseline.shortened(10)
table.run(replace(arm, testing=replace(arm.testing, measures=("objects",))))
print(len(table.dataset.split("train")), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def write_scenes(folder, rng, count, side, objects):
    for part in ("images", "labelTxt"):
        (folder / part).mkdir(parents=True)
    blank = cv2.imencode(".png", np.full((side, side, 3), 90, np.uint8))[1].tobytes()
    for index in range(count):
        # A last byte makes each file another image.
        (folder / f"images/{folder.name}{index}.png").write_bytes(blank + bytes([index]))
        boxes = (square(*place, 26) for place in rng.uniform(0, side - 26, (objects, 2)))
        rows = (" ".join(map(str, np.ravel(box))) + " ship 0\n" for box in boxes)
        (folder / f"labelTxt/{folder.name}{index}.txt").write_text("".join(rows))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak in Linux's kilobytes")
def test_thousands_of_tiles_are_cut_and_trained_on_in_8_gb(tmp_path, rng):
    write_scenes(tmp_path / "dota/train", rng, SCENES, SIDE, OBJECTS)
    write_scenes(tmp_path / "dota/val", rng, 1, 1024, 10)
    done = subprocess.run([sys.executable, "-c", TRAIN], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    tiles, kilobytes = map(int, done.stdout.splitlines()[-1].split())
    print(f"{tiles:,} tiles in {kilobytes * 1024 / 1e9:.1f} GB")
    assert tiles == 5_880 and kilobytes * 1024 < 8e9
