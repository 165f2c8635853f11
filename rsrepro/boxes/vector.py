"""VR-CenterNet's vector code for a rectangle (section 2.2.3): (xc, yc, u, v, s, ρ).

C is the centre, D a corner and E the corner across the short side from D. (u, v) are the
absolute components of CD, s is 1 where their signs differ, and ρ = cos ∠DCE. Those numbers fit
two mirror-image boxes, so we fix what the paper leaves open: D turns to E from +x towards +y.
"""

import numpy as np

_ROUNDING = 1e-9


def encode(rectangles: np.ndarray) -> np.ndarray:
    """(N, 5) rectangles → (N, 6) codes."""
    length, width, angle = rectangles[:, 2:].T
    half_opening = np.arctan2(width, length)
    rho = np.cos(2 * half_opening)
    square = rho < _ROUNDING
    # Any corner of a square could be D; the paper takes the one with s = 0, or on the x axis.
    period = np.where(square, np.pi / 2, np.pi)
    direction = (angle - half_opening + _ROUNDING) % period - _ROUNDING
    radius = np.hypot(length, width) / 2
    u, v = radius * np.abs(np.cos(direction)), radius * np.abs(np.sin(direction))
    s = direction > np.pi / 2
    return np.column_stack([rectangles[:, :2], u, v, s, np.where(square, 0, rho)])


def decode(codes: np.ndarray) -> np.ndarray:
    """(N, 6) codes → (N, 4, 2) corners, in the order D, E and their opposites."""
    x, y, u, v, s, rho = codes.T
    to_d = u + 1j * np.where(s > 0.5, -v, v)
    to_e = to_d * np.exp(1j * np.arccos(np.clip(rho, 0, 1)))
    corners = (x + 1j * y)[:, None] + np.stack([to_d, to_e, -to_d, -to_e], axis=1)
    return np.stack([corners.real, corners.imag], axis=-1)
