"""Image files to RGB bytes."""

from pathlib import Path

import cv2
import numpy as np

from rsrepro.errors import InputError

IMAGE_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".jpg", ".jpeg", ".webp")

# OpenCV would print its own lines beside our one message.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def read_image(path: Path) -> np.ndarray:
    """(H, W, 3) RGB bytes from a grey, palette, RGB or RGBA file of 8 or 16 bits."""
    encoded = np.fromfile(path, dtype=np.uint8)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
    try:
        pixels = cv2.imdecode(encoded, flags)
    except cv2.error:  # An empty file, or more than 2^30 pixels.
        pixels = None
    if pixels is None:
        raise InputError(
            f"{path}: not a readable image. It is cut off, damaged or over 2^30 pixels. "
            "Replace it with a whole copy."
        )
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype != np.uint16:
        raise InputError(f"{path}: pixels are {pixels.dtype}. Save it with 8 or 16 unsigned bits.")
    # Sensors of 10, 12 or 14 bits save 16-bit files, which would be black at the full range.
    white = next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if pixels.max() < 2**bits)
    return cv2.convertScaleAbs(pixels, alpha=255 / white)
