"""Between corners and rectangles."""

import numpy as np

_CORNER_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
# The three ways to join four points into a loop.
_LOOPS = np.array([[0, 1, 2, 3], [0, 1, 3, 2], [0, 2, 1, 3]])
_PAIRS = np.triu_indices(4, 1)


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def signed_areas(corners: np.ndarray) -> np.ndarray:
    """(..., 4, 2) → (...): positive for corners that run clockwise on screen."""
    first, second, third, fourth = np.moveaxis(corners, -2, 0)
    return _cross(third - first, fourth - second) / 2


def untangle(corners: np.ndarray) -> np.ndarray:
    """Reorder the corners of boxes whose sides cross, and leave the others as they are."""
    sides = np.roll(corners, -1, axis=1) - corners
    turns = np.sign(_cross(sides, np.roll(sides, -1, axis=1)))
    # A simple quadrilateral turns one way at three or four corners; a crossed one, at two.
    crossed = np.flatnonzero(turns.sum(axis=1) == 0)
    loops = corners[crossed][:, _LOOPS]
    untangled = corners.copy()
    untangled[crossed] = loops[np.arange(len(crossed)), np.abs(signed_areas(loops)).argmax(axis=1)]
    return untangled


def bounds(corners: np.ndarray) -> np.ndarray:
    """(N, 4, 2) → (N, 4): the enclosing horizontal box as xmin, ymin, xmax, ymax."""
    by_corner = np.ascontiguousarray(corners.transpose(1, 0, 2))
    return np.hstack([by_corner.min(axis=0), by_corner.max(axis=0)])


def from_bounds(edges: np.ndarray) -> np.ndarray:
    """(N, 4) → (N, 4, 2): the corners of horizontal boxes."""
    return edges[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]


def longest_sides(corners: np.ndarray) -> np.ndarray:
    """(N, 4, 2) → (N,): the length of each box, whose corners must be in order around it."""
    return np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)


def to_corners(rectangles: np.ndarray) -> np.ndarray:
    """(N, 5) → (N, 4, 2). The sides may come in either order, at any angle."""
    cos, sin = np.cos(rectangles[:, 4]), np.sin(rectangles[:, 4])
    axes = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
    return rectangles[:, None, :2] + (_CORNER_SIGNS * rectangles[:, None, 2:4] / 2) @ axes


def to_rectangles(corners: np.ndarray) -> np.ndarray:
    """(N, 4, 2) → (N, 5): the rectangle of least area around each box.

    One of its sides lies along the convex hull, so trying all six pairs of corners finds it.
    """
    # Sorted corners make ties between equal areas fall the same way for any input order.
    order = np.lexsort((corners[..., 1], corners[..., 0]))
    corners = np.take_along_axis(corners, order[..., None], axis=1).astype(float)
    chords = corners[:, _PAIRS[1]] - corners[:, _PAIRS[0]]
    angles = np.arctan2(chords[..., 1], chords[..., 0])
    cos, sin = np.cos(angles), np.sin(angles)
    axes = np.stack([cos, sin, -sin, cos], axis=-1).reshape(-1, 6, 2, 2)
    projected = axes @ (corners - corners[:, :1]).transpose(0, 2, 1)[:, None]
    low, high = projected.min(axis=-1), projected.max(axis=-1)
    best = np.arange(len(corners)), (high - low).prod(axis=-1).argmin(axis=1)
    sides = (high - low)[best]
    centres = corners[:, 0] + np.einsum("ni,nij->nj", (low + high)[best] / 2, axes[best])
    angle = (angles[best] + np.pi / 2 * (sides[:, 1] > sides[:, 0])) % np.pi
    angle[angle == np.pi] = 0  # A tiny negative angle rounds to π.
    return np.column_stack([centres, sides.max(axis=1), sides.min(axis=1), angle])


def transform(corners: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Apply a 2×3 affine map to points of shape (..., 2)."""
    return corners @ affine[:, :2].T + affine[:, 2]
