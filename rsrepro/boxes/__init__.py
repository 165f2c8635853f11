"""Box geometry, in NumPy. Knows nothing of networks or files.

The convention, everywhere in rsrepro:

- x runs right and y runs down, in pixels. Pixel (row i, column j) covers [j, j+1] × [i, i+1].
- A box is four corners, an array of shape (N, 4, 2), from any corner and in either winding.
- A rectangle is (cx, cy, length, width, angle), shape (N, 5), with length ≥ width and the angle
  of the long side in [0, π) radians, measured from +x towards +y.

So the corners (1, 0), (3, 0), (3, 6), (1, 6) are the rectangle (2, 3, 6, 2, π/2).
"""
