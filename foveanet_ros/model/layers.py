"""Small pieces that several modules share."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def conv_bn_relu(cin: int, cout: int, size: int, dilation: int = 1, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(cin, cout, size, stride, padding=dilation * (size // 2), dilation=dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(cout), nn.ReLU())


def resize(x: Tensor, size: Sequence[int]) -> Tensor:
    if not torch.jit.is_tracing() and x.shape[2:] == tuple(size):  # A traced graph must take other sizes too.
        return x
    return F.interpolate(x, size=tuple(size), mode="bilinear")


def centres(count: int, like: Tensor) -> Tensor:
    """The coordinates of a row of pixels' centres, in pixels."""
    return torch.arange(count, device=like.device).float() + 0.5


def points(rows: Tensor, columns: Tensor) -> Tensor:
    """Every combination as (x, y), in an array of rows by columns by 2."""
    is_y = centres(2, rows) - 0.5  # A sum fuses with what follows; a stack is copied.
    # Each row's pairs lie along one axis, since an axis of two is too short for a CPU's vectors.
    across, down = (columns[:, None] * (1 - is_y)).flatten(), (torch.ones_like(columns)[:, None] * is_y).flatten()
    return (across + rows[:, None] * down).reshape(rows.shape[0], -1, 2)


def finite(x: Tensor, instead: float = 0.0) -> Tensor:
    """`instead` in place of the infinities and NaNs that an FP16 overflow leaves."""
    return torch.where(x.abs() < 1e4, x, instead)
