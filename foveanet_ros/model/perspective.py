"""Equation 2 of the FoveaNet paper: how hard the CRF may smooth between two points."""

import math

import torch
from torch import Tensor

from foveanet_ros.model.layers import centres

CRF_BOXES = 16
MIN_SCORE = 0.1
MAX_NEARNESS = 8.0


def spatial_support(position: Tensor, boxes: Tensor, heat: Tensor, visible: Tensor, floor: Tensor) -> Tensor:
    """For each pair of positions, from the best box that holds both: its score, times its nearness.

    Nearness is the frame's mean heat over the box's. Pairs in no box get `floor` times their own nearness;
    the paper's floor is zero. Positions and boxes are (x, y) in the heatmap's pixels, and boxes come best first.
    """
    low, high, score = boxes[:, :CRF_BOXES, :2], boxes[:, :CRF_BOXES, 2:4], boxes[:, :CRF_BOXES, 4]
    strength = score * nearness(low, high, heat, visible)
    margin = torch.minimum(position[:, :, None] - low[:, None], high[:, None] - position[:, :, None]).amin(3)
    holds = ((margin >= 0) & (score[:, None] > MIN_SCORE)).float()
    # Box k votes 3^-k, which outweighs all later boxes together, so a sum's logarithm names the best box in it.
    votes = (-math.log(3) * (centres(CRF_BOXES, heat) - 0.5)).exp()
    shared = (holds * votes) @ holds.transpose(1, 2)
    best = (0.7 - (shared + 3.0**-CRF_BOXES).log() / math.log(3)).floor().clamp(0, CRF_BOXES - 1)
    in_box = strength.gather(1, best.long().flatten(1)).reshape(shared.shape)
    outside = (floor * nearness(position - 1.5, position + 1.5, heat, visible) + 1e-12).sqrt()
    return torch.where(shared > 0, in_box, outside[:, None] * outside[:, :, None])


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
