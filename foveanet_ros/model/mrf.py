"""A Potts MRF between neighbouring superpixels, solved by min-sum belief propagation."""

import torch
from torch import Tensor

from foveanet_ros.model.layers import centres
from foveanet_ros.model.superpixels import Superpixels

ROUNDS = 8
DAMPING = 0.25


def edge_weights(superpixels: Superpixels, strength: Tensor, colour_spread: Tensor) -> Tensor:
    """The cost of differing from each neighbour: less where colours differ, and none for diagonal ones."""
    colour = superpixels.colour
    contrast = (superpixels.neighbours.around(colour) - colour[:, :, None]).square().sum(3, keepdim=True)
    slot = centres(9, colour)[:, None] / 2
    shares_a_side = slot - slot.floor() > 0.5
    return strength * (-contrast / 2 / colour_spread.square()).exp() * (superpixels.neighbours.inside * shares_a_side)


def min_marginals(unary: Tensor, weights: Tensor, superpixels: Superpixels) -> Tensor:
    """Each label's cost at each superpixel, given the best labels elsewhere. The lowest is the labelling."""
    received = torch.zeros_like(weights)
    for _ in range(ROUNDS):
        cost = unary[:, :, None] + received.sum(2, keepdim=True) - received
        sent = torch.minimum(cost - cost.amin(3, keepdim=True), weights)
        received = DAMPING * received + (1 - DAMPING) * superpixels.neighbours.exchange(sent)
    return unary + received.sum(2)
