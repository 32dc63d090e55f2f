"""Soft SLIC superpixels: a fixed grid of centres, and nine candidate centres for each pixel."""

import torch
from torch import Tensor

from foveanet_ros.model.layers import centres, points

COLOUR_SPREAD = 0.15  # In deviations of the normalised image.
POSITION_SPREAD = 0.4  # In cells.
ROUNDS = 2


class Superpixels:
    """Moves values between pixels, as (batch, channel, row, column), and superpixels, as (batch, cell, channel)."""

    def __init__(self, colour: Tensor, weight: Tensor, cell: int) -> None:
        """`weight` is each pixel's say, 0 for padding. `cell` is the grid's pitch in pixels."""
        self.cell, self.rows, self.columns = cell, colour.shape[2] // cell, colour.shape[3] // cell
        self._link_neighbours(colour)
        grid = points(centres(colour.shape[2], colour), centres(colour.shape[3], colour)) / cell
        position = self._to_cells(grid.permute(2, 0, 1)[None]).expand(colour.shape[0], -1, -1, -1)
        pixels = torch.cat([self._to_cells(colour) / COLOUR_SPREAD, position / POSITION_SPREAD], 3)
        weight = self._to_cells(weight) + 1e-3
        means = pixels.mean(2)
        origin = means[:, :, None]  # Distances are taken near zero, where they lose no digits.
        for _ in range(ROUNDS):
            candidates = (self.around(means) - origin).transpose(2, 3)
            closeness = (pixels - origin) @ candidates - candidates.square().sum(2, keepdim=True) / 2
            self.membership = (closeness + (self.inside.transpose(1, 2) - 1) * 1e4).softmax(3)
            self._votes = (self.membership * weight).transpose(2, 3)
            self.size = self.exchange(self._votes.sum(3, keepdim=True)).sum(2) + 1e-6
            # A superpixel that has lost all its pixels keeps its place.
            means = self._mean(pixels) + means * (1e-6 / self.size)
        self.colour, self.position = means[..., :3] * COLOUR_SPREAD, means[..., 3:] * POSITION_SPREAD

    def splat(self, x: Tensor) -> Tensor:
        """Each superpixel's mean of `x`."""
        return self._mean(self._to_cells(x))

    def slice(self, values: Tensor) -> Tensor:
        """Each pixel's value, from the superpixels it belongs to."""
        channels = values.shape[2]
        x = (self.membership @ self.around(values)).reshape(-1, self.rows, self.columns, self.cell, self.cell, channels)
        return x.permute(0, 5, 1, 3, 2, 4).reshape(-1, channels, self.rows * self.cell, self.columns * self.cell)

    def around(self, values: Tensor) -> Tensor:
        """The 3×3 neighbours' values, on a new axis after the cell's."""
        return values.index_select(1, self._neighbour).reshape(-1, values.shape[1], 9, values.shape[2])

    def exchange(self, sent: Tensor) -> Tensor:
        """From what each cell sends to its nine neighbours, what each receives from them."""
        return sent.flatten(1, 2).index_select(1, self._opposite).reshape(sent.shape) * self.inside

    def _mean(self, cells: Tensor) -> Tensor:
        return self.exchange(self._votes @ cells).sum(2) / self.size

    def _to_cells(self, x: Tensor) -> Tensor:
        channels = x.shape[1]
        x = x.reshape(-1, channels, self.rows, self.cell, self.columns, self.cell).permute(0, 2, 4, 3, 5, 1)
        return x.reshape(-1, self.rows * self.columns, self.cell**2, channels)

    def _link_neighbours(self, like: Tensor) -> None:
        step = torch.arange(3, device=like.device) - 1
        row = torch.arange(self.rows, device=like.device).reshape(-1, 1, 1, 1) + step[:, None]
        column = torch.arange(self.columns, device=like.device).reshape(-1, 1, 1) + step
        inside = ((row >= 0) & (row < self.rows)) & ((column >= 0) & (column < self.columns))
        neighbour = ((row * self.columns + column) * inside).reshape(-1, 9)
        self.inside = inside.reshape(-1, 9, 1).float()
        self._neighbour = neighbour.flatten()
        self._opposite = (neighbour * 9 + 8 - torch.arange(9, device=like.device)).flatten()
