"""Soft SLIC superpixels: a fixed grid of centres, and nine candidate centres for each pixel."""

import torch
from torch import Tensor

from foveanet_ros.model.layers import centres, points
from foveanet_ros.model.neighbourhood import Neighbourhood

COLOUR_SPREAD = 0.1  # In deviations of the normalised image.
POSITION_SPREAD = 0.5  # In cells.
ROUNDS = 2


class Superpixels:
    """Moves values between pixels, as (batch, channel, row, column), and superpixels, as (batch, cell, channel).

    A look is a colour and a position. `pixel_looks` and `looks` hold those of the pixels, by cell, and of superpixels.
    """

    def __init__(self, colour: Tensor, weight: Tensor, cell: int) -> None:
        """`weight` is each pixel's say, 0 for padding. `cell` is the grid's pitch in pixels."""
        self.cell, self.rows, self.columns = cell, colour.shape[2] // cell, colour.shape[3] // cell
        self.neighbours = Neighbourhood(self.rows, self.columns, 1, colour)
        grid = points(centres(colour.shape[2], colour), centres(colour.shape[3], colour)) / cell
        position = self._to_cells(grid.permute(2, 0, 1)[None]).expand(colour.shape[0], -1, -1, -1)
        self.pixel_looks = torch.cat([self._to_cells(colour), position], 3)
        self.looks = self.pixel_looks.mean(2)
        weight = self._to_cells(weight) + 1e-3
        one = torch.ones(1, 1, 1, device=colour.device)
        spread = look_spread(COLOUR_SPREAD * one, POSITION_SPREAD * one)
        for _ in range(ROUNDS):
            self.membership = self.affinity(self.neighbours, spread, by_size=False)[:, 0]
            self._votes = (self.membership * weight).transpose(2, 3)
            self.size = self.neighbours.exchange(self._votes.sum(3, keepdim=True)).sum(2) + 1e-6
            # A superpixel that has lost all its pixels keeps its place.
            self.looks = self._mean(self.pixel_looks) + self.looks * (1e-6 / self.size)
        self.colour, self.position = self.looks[..., :3], self.looks[..., 3:]

    def affinity(self, nearby: Neighbourhood, spreads: Tensor, by_size: bool) -> Tensor:
        """Gaussian kernels from each pixel to the superpixels `nearby`, as (batch, kernel, cell, pixel, place).

        `spreads` is (kernel, 1, look). A pixel's weights sum to one. `by_size` counts a superpixel once for each pixel.
        """
        origin = self.looks[:, :, None]  # Distances are taken near zero, where they lose no digits.
        theirs, precision = (nearby.around(self.looks) - origin)[:, None], 1 / spreads[:, None].square()
        bias = (nearby.inside - 1) * 1e9 - (theirs.square() * precision).sum(4, keepdim=True) / 2
        if by_size:
            bias = bias + nearby.around(self.size.log())[:, None]
        closeness = (self.pixel_looks - origin)[:, None] @ (theirs * precision).transpose(3, 4)
        return (closeness + bias.transpose(3, 4)).softmax(4)

    def splat(self, x: Tensor) -> Tensor:
        """Each superpixel's mean of `x`."""
        return self._mean(self._to_cells(x))

    def slice(self, values: Tensor) -> Tensor:
        """Each pixel's value, from the superpixels it belongs to."""
        return self.to_pixels((self.membership @ self.neighbours.around(values))[:, None])

    def to_pixels(self, cells: Tensor) -> Tensor:
        """From (batch, kernel, cell, pixel, channel) to a picture whose channels run over kernels first."""
        channels = cells.shape[1] * cells.shape[4]
        x = cells.reshape(-1, self.rows, self.columns, self.cell, self.cell, cells.shape[4])
        return x.permute(0, 5, 1, 3, 2, 4).reshape(-1, channels, self.rows * self.cell, self.columns * self.cell)

    def _mean(self, cells: Tensor) -> Tensor:
        return self.neighbours.exchange(self._votes @ cells).sum(2) / self.size

    def _to_cells(self, x: Tensor) -> Tensor:
        channels = x.shape[1]
        x = x.reshape(-1, channels, self.rows, self.cell, self.columns, self.cell).permute(0, 2, 4, 3, 5, 1)
        return x.reshape(-1, self.rows * self.columns, self.cell**2, channels)


def look_spread(colour: Tensor, position: Tensor) -> Tensor:
    """A spread for each part of a look, along the last axis."""
    return torch.cat([colour] * 3 + [position] * 2, -1)
