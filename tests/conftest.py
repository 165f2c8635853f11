import os
from pathlib import Path

import numpy as np
import pytest
lazy import torch

os.environ["MPLBACKEND"] = "Agg"

ROOT = Path(__file__).parents[1]


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets that docs/testing.md describes."""
    folder = Path(os.environ.get("RSREPRO_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs real data sets: name their folder in RSREPRO_TEST_DATA")
    return folder
