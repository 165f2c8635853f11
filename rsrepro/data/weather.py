"""Fog and shadow laid over test images, at a strength from 0 (none) to 1."""

from collections.abc import Callable

import cv2
import numpy as np

_AIRLIGHT = 225
_PATCHES = 6  # Across an image.
_PENUMBRA = 0.03


def fog(pixels: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Koschmieder's law, I = J·t + A·(1 − t), where t is about 1 − `strength` and is patchy."""
    clear = (1 - strength) ** (0.7 + 0.6 * _patches(pixels, rng))
    return cv2.blendLinear(pixels, np.full_like(pixels, _AIRLIGHT), clear, 1 - clear)


def shadow(pixels: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Half of the image, in patches as clouds cast them, keeps 1 − `strength` of its light."""
    cover = _patches(pixels, rng)
    dark = strength * np.clip((cover - np.median(cover)) / _PENUMBRA + 0.5, 0, 1)
    return cv2.blendLinear(pixels, np.zeros_like(pixels), 1 - dark, dark)


def _patches(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(H, W): a smooth field of values from about 0 to 1."""
    coarse = rng.random((_PATCHES, _PATCHES), np.float32)
    return cv2.resize(coarse, pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC)


WEATHERS: dict[str, Callable[[np.ndarray, float, np.random.Generator], np.ndarray]] = {
    "fog": fog,
    "shadow": shadow,
}
