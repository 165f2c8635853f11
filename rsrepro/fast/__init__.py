"""Our own recipe for an oriented detector: `train` one, `load` it, and `detect` with it."""

from rsrepro.fast.fit import train
from rsrepro.fast.folders import detect_files
from rsrepro.fast.trained import TrainedDetector, load

__all__ = ["TrainedDetector", "detect_files", "load", "train"]
