"""Equation 2 of the FoveaNet paper: how hard the CRF may smooth between two points."""

import math

import torch
from torch import Tensor

from foveanet_ros.model.layers import centres

CRF_BOXES = 16
MIN_SCORE = 0.1
MAX_NEARNESS = 8.0
OUTWEIGHS = 1e4  # As much as FP32's range allows for that many boxes.


def spatial_support(position: Tensor, boxes: Tensor, heat: Tensor, visible: Tensor, floor: Tensor) -> Tensor:
    """For each pair of positions, from the best box that holds both: its score, times its nearness.

    Nearness is the frame's mean heat over the box's. Pairs in no box get `floor` times their own nearness;
    the paper's floor is zero. Positions and boxes are (x, y) in the heatmap's pixels, and boxes come best first.
    """
    low, high, score = boxes[:, :CRF_BOXES, :2], boxes[:, :CRF_BOXES, 2:4], boxes[:, :CRF_BOXES, 4]
    strength = score * nearness(low, high, heat, visible)
    margin = torch.minimum(position[:, :, None] - low[:, None], high[:, None] - position[:, :, None]).amin(3)
    holds = ((margin >= 0) & (score[:, None] > MIN_SCORE)).float()
    outside = (floor * nearness(position - 1.5, position + 1.5, heat, visible) + 1e-12).sqrt()[..., None]
    # A mean over the boxes that hold both, and over "no box", in which each outweighs all later ones.
    sharing = torch.cat([holds, torch.ones_like(outside)], 2)
    votes = sharing * (math.log(OUTWEIGHS) * ((CRF_BOXES + 1) / 2 - centres(CRF_BOXES + 1, heat))).exp()
    first = torch.cat([votes[..., :-1] * strength[:, None], votes[..., -1:] * outside], 2)
    return first @ torch.cat([holds, outside], 2).transpose(1, 2) / (votes @ sharing.transpose(1, 2))


def nearness(low: Tensor, high: Tensor, heat: Tensor, visible: Tensor) -> Tensor:
    """The frame's mean heat over each box's. Only what is visible counts, and a flat heatmap gives one."""
    heat, visible = heat[:, 0] + 1e-4, visible[:, 0] + 1e-6
    rows = coverage(low[..., 1:], high[..., 1:], heat.shape[1])
    columns = coverage(low[..., :1], high[..., :1], heat.shape[2])
    frame = (heat * visible).sum((1, 2))[:, None] / visible.sum((1, 2))[:, None]
    total, area = ((rows @ (heat * visible)) * columns).sum(2), ((rows @ visible) * columns).sum(2)
    return (frame * area / (total + 1e-12)).clamp(max=MAX_NEARNESS)


def coverage(start: Tensor, end: Tensor, count: int) -> Tensor:
    """How much of each of `count` pixels lies between `start` and `end`."""
    centre = centres(count, start)
    return (torch.minimum(end, centre + 0.5) - torch.maximum(start, centre - 0.5)).relu()
