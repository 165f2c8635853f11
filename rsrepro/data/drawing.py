"""Boxes drawn into pixels, without a plotting library, so that it is quick for many images."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from rsrepro.data.dataset import LabelledImage
from rsrepro.errors import InputError
from rsrepro.files import replacing

# Okabe and Ito's colours, which suit colour-blind readers, and white.
_COLOURS = [
    tuple(bytes.fromhex(code))
    for code in ("e69f00", "56b4e9", "f0e442", "cc79a7", "009e73", "d55e00", "0072b2", "ffffff")
]
_CELL, _COLUMNS = 480, 4


def annotated(
    pixels: np.ndarray, corners: np.ndarray, labels: np.ndarray, classes: Sequence[str]
) -> np.ndarray:
    """A copy with each class's outlines in a colour, and a key with their counts."""
    drawn, scale = pixels.copy(), max(max(pixels.shape) / 1000, 1)
    key = []
    for row, label in enumerate(np.unique(labels).tolist()):
        colour = _COLOURS[(label if len(classes) <= len(_COLOURS) else row) % len(_COLOURS)]
        own = np.rint(16 * (corners[labels == label] - 0.5)).clip(-(2**30), 2**30).astype(np.int32)
        cv2.polylines(drawn, list(own), True, colour, round(scale), cv2.LINE_AA, shift=4)
        key.append((f"{classes[label]}: {len(own)}", round(18 * scale * row), colour))
    for text, top, colour in key:
        _write(drawn, text, top, colour, scale)
    return drawn


def sheet(images: Sequence[LabelledImage], classes: Sequence[str]) -> np.ndarray:
    """Labelled images side by side, each over its name."""
    page = np.zeros((_CELL * -(-len(images) // _COLUMNS), _CELL * _COLUMNS, 3), np.uint8)
    for index, image in enumerate(images):
        pixels = image.pixels()
        zoom = (_CELL - 4) / max(pixels.shape[:2])
        size = np.maximum(np.rint(zoom * np.array(pixels.shape[1::-1])), 1).astype(int).tolist()
        small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        small = annotated(small, zoom * image.corners, image.labels(classes), classes)
        _write(small, image.name, size[1] - 18, _COLOURS[-1])
        top, left = (_CELL * place for place in divmod(index, _COLUMNS))
        page[top : top + size[1], left : left + size[0]] = small
    return page


def write_picture(path: Path, pixels: np.ndarray) -> None:
    """In the format that the name ends with."""
    try:
        written, encoded = cv2.imencode(path.suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    except cv2.error:
        written = False
    if not written:
        raise InputError(f"{path}: cannot be written. Use .png, or .jpg up to 65,500 px a side.")
    with replacing(path) as partial:
        partial.write_bytes(encoded)


def _write(
    pixels: np.ndarray, text: str, top: int, colour: Sequence[int], scale: float = 1
) -> None:
    text = text.encode(errors="replace").decode()  # A file's name need not be valid Unicode.
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.45 * scale
    (width, _), _ = cv2.getTextSize(text, *font, 1)
    cv2.rectangle(pixels, (0, top), (width + 6, top + round(18 * scale)), (0, 0, 0), cv2.FILLED)
    cv2.putText(pixels, text, (3, top + round(13 * scale)), *font, colour, 1, cv2.LINE_AA)
