"""Moves values between the cells of a grid and the cells around them."""

import torch
from torch import Tensor


class Neighbourhood:
    """For each cell of a grid, the square of cells around it. Places beyond the grid are not `inside`."""

    def __init__(self, rows: int, columns: int, radius: int, like: Tensor) -> None:
        self.places = (2 * radius + 1) ** 2
        step = torch.arange(2 * radius + 1, device=like.device) - radius
        row = torch.arange(rows, device=like.device).reshape(-1, 1, 1, 1) + step[:, None]
        column = torch.arange(columns, device=like.device).reshape(-1, 1, 1) + step
        inside = ((row >= 0) & (row < rows)) & ((column >= 0) & (column < columns))
        self.cells = ((row * columns + column) * inside).reshape(-1, self.places)
        self.inside = inside.reshape(-1, self.places, 1).float()
        way_back = self.places - 1 - torch.arange(self.places, device=like.device)
        self._opposite = (self.cells * self.places + way_back).flatten()

    def around(self, values: Tensor) -> Tensor:
        """From (..., cell, channel) to (..., cell, place, channel)."""
        gathered = values.index_select(values.ndim - 2, self.cells.flatten())
        return gathered.reshape(*values.shape[:-1], self.places, values.shape[-1])

    def exchange(self, sent: Tensor) -> Tensor:
        """From what each cell sends to each place around it, what it receives from there."""
        return sent.flatten(1, 2).index_select(1, self._opposite).reshape(sent.shape) * self.inside

    def of_pairs(self, pairs: Tensor) -> Tensor:
        """From (batch, cell, cell), each cell's pairs with those around it, as (batch, cell, place, 1)."""
        cell = torch.arange(pairs.shape[1], device=pairs.device)[:, None]
        chosen = pairs.flatten(1).index_select(1, (cell * pairs.shape[1] + self.cells).flatten())
        return chosen.reshape(-1, pairs.shape[1], self.places, 1)
