"""Oriented boxes as offsets from horizontal anchors (Yang et al., 2021, RetinaNet-H).

A tilted box is x, y, width, height and an angle within 45° of horizontal, so that its sides stay
close to its anchor's. Anchors are matched by the horizontal box around it.
"""

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

MOST_LOG_SIZE = 8  # Keeps a wild box finite.


def tilted(rectangles: Tensor) -> Tensor:
    """(N, 5) rectangles at any angle → the same boxes, tilted."""
    turns = torch.floor(rectangles[:, 4:] / (torch.pi / 2) + 0.5)
    sides = torch.where(turns % 2 == 1, rectangles[:, [3, 2]], rectangles[:, 2:4])
    return torch.hstack([rectangles[:, :2], sides, rectangles[:, 4:] - turns * torch.pi / 2])


def enclosing(boxes: Tensor) -> Tensor:
    """(..., 5) → (..., 4): xmin, ymin, xmax, ymax."""
    centres, sides, angle = boxes.split([2, 2, 1], dim=-1)
    halves = (sides * angle.cos().abs() + sides.flip(-1) * angle.sin().abs()) / 2
    return torch.cat([centres - halves, centres + halves], dim=-1)


def encode(boxes: Tensor, anchors: Tensor) -> Tensor:
    """(N, 5) tilted boxes and (N, 4) anchors → (N, 5) offsets."""
    centres, sides = _centres_and_sides(anchors)
    shifts, growth = (boxes[:, :2] - centres) / sides, (boxes[:, 2:4] / sides).log()
    return torch.hstack([shifts, growth, boxes[:, 4:]])


def decode(offsets: Tensor, anchors: Tensor) -> Tensor:
    centres, sides = _centres_and_sides(anchors)
    shifts, growth, angle = offsets.split([2, 2, 1], dim=-1)
    grown = sides * growth.clamp(max=MOST_LOG_SIZE).exp()
    return torch.cat([centres + shifts * sides, grown, angle], dim=-1)


def loss(offsets: Tensor, boxes: Tensor, anchors: Tensor) -> Tensor:
    """Smooth L1, summed over the boxes."""
    return smooth_l1_loss(offsets, encode(boxes, anchors), reduction="sum", beta=1 / 9)


def _centres_and_sides(anchors: Tensor) -> tuple[Tensor, Tensor]:
    return (anchors[:, :2] + anchors[:, 2:]) / 2, anchors[:, 2:] - anchors[:, :2]
