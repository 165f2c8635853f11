"""Image files to RGB bytes."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
lazy from PIL import ExifTags, Image, UnidentifiedImageError

from rsrepro.errors import InputError

IMAGE_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".jpg", ".jpeg", ".webp")
MAX_BYTES = 2**32
_LARGE_AT_ONCE = 4  # The largest of DOTA's scenes takes half a gigabyte.

# OpenCV would print its own lines beside our one message.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def read_image(path: Path) -> np.ndarray:
    """(H, W, 3) RGB bytes from a grey, palette, RGB or RGBA file of 8 or 16 bits."""
    if path.stat().st_size > MAX_BYTES:
        raise _unreadable(path)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
    try:
        # Mapped, so that too many pixels are refused by the header, without reading on.
        pixels = cv2.imdecode(np.memmap(path, mode="r"), flags)
    except cv2.error, ValueError:  # The last: an empty file.
        pixels = None
    if pixels is None:
        raise _unreadable(path)
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype != np.uint16:
        raise InputError(f"{path}: pixels are {pixels.dtype}. Save it with 8 or 16 unsigned bits.")
    # Sensors of 10, 12 or 14 bits save 16-bit files, which would be black at the full range.
    white = next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if pixels.max() < 2**bits)
    return cv2.convertScaleAbs(pixels, alpha=255 / white)


def scene_threads() -> ThreadPoolExecutor:
    """For work that holds a whole decoded scene in each thread."""
    return ThreadPoolExecutor(min(cv2.getNumThreads(), _LARGE_AT_ONCE))


def image_extent(path: Path) -> tuple[int, int]:
    """The width and height of `read_image`'s result, from the file's header alone."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None  # Nothing is decoded here.
    try:
        with Image.open(path, formats=("JPEG", "PNG", "TIFF", "BMP", "WEBP")) as image:
            # The base method, since PNG's own decodes the image. A TIFF's size is already turned.
            turn = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
            is_turned = image.format != "TIFF" and turn in (5, 6, 7, 8)
            return image.size[::-1] if is_turned else image.size
    except UnidentifiedImageError:
        raise _unreadable(path) from None
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def _unreadable(path: Path) -> InputError:
    return InputError(
        f"{path}: not a readable image. It is cut off or damaged, or over 2^30 pixels or 4 GB. "
        "Replace it with a whole copy, or cut it up."
    )
