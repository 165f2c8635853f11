"""What generated scenes are drawn with. A box is cx, cy, length, width, angle."""

import cv2
import numpy as np

# Outlines are in a box's own frame, where its corners are (±1, ±1) and its front points along +x.
BOX = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
_SUBPIXEL_BITS = 4


def axes(angle: float) -> np.ndarray:
    """Unit vectors along and across a box."""
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def mirrored(half: list[list[float]]) -> np.ndarray:
    """A whole outline from its side at y ≥ 0, given from back to front."""
    return np.vstack([half, np.array(half)[::-1] * [1, -1]])


def ground(extent: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """(height, width, 3) bytes of one colour."""
    return np.tile(np.tile(colour.astype(np.uint8), (extent[0], 1)), (extent[1], 1, 1))


def paint(rng: np.random.Generator, low: float, high: float, tint: float = 8) -> np.ndarray:
    """A colour whose brightness lies between two bounds."""
    return rng.uniform(low, high) + rng.normal(0, tint, 3)


def placed(box: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """An outline's points in the image's frame."""
    return box[:2] + (outline * box[2:4] / 2) @ axes(box[4])


def fill(pixels: np.ndarray, box: np.ndarray, outline: np.ndarray, colour: np.ndarray) -> None:
    fixed_point = np.rint((placed(box, outline) - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(pixels, [fixed_point], colour.tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)


def weathered(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With coarse stains and a fine grain."""
    height, width = pixels.shape[:2]
    for grain, spread in [(90, 9), (5, 6)]:
        coarse = rng.normal(128, spread, (height // grain, width // grain)).clip(0, 255)
        smooth = cv2.resize(coarse.astype(np.uint8), (width, height))
        pixels = cv2.addWeighted(pixels, 1, cv2.cvtColor(smooth, cv2.COLOR_GRAY2RGB), 1, -128)
    return pixels
