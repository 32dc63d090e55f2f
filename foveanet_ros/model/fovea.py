"""Finding the fovea, cutting it out, and blending its parse into the frame's.

A window is (left, top, mean heat). Left and top are fractions of the frame, and its sides are always half.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from foveanet_ros.fovea_tracker import POSITIONS
from foveanet_ros.layout import CELL, Layout
from foveanet_ros.model.layers import centres, finite, points, resize
from foveanet_ros.model.perspective import coverage

FOVEA_SHARE = 0.5
FEATHER = 0.06  # The part of the window's side over which it fades in.


def locate(heat: Tensor, visible: Tensor, anchor: Tensor, layout: Layout) -> Tensor:
    """The window of highest mean heat.

    `anchor` is (left, top, pull): a window gives up `pull` times its distance from there, as a share of the best
    heat. A light pull steadies the fovea, and a heavy one points it.
    """
    offset = (centres(POSITIONS, heat) - 0.5) / (2 * POSITIONS - 2)

    def averaging(content: int, cells: int) -> Tensor:
        covered = coverage(offset[:, None] * (content // CELL), (offset[:, None] + 0.5) * (content // CELL), cells)
        return covered / covered.sum(1, keepdim=True)

    rows, columns = averaging(layout.content_height, heat.shape[2]), averaging(layout.content_width, heat.shape[3])
    mean = (rows @ (finite(heat).relu() * visible) @ columns.t()).reshape(1, -1)
    corner = points(offset, offset).reshape(1, -1, 2)
    merit = mean / (mean.amax(1, keepdim=True) + 1e-6) - anchor[:, 2:] * (corner - anchor[:, None, :2]).abs().sum(2)
    return torch.cat([corner, mean[..., None]], 2)[0].index_select(0, merit.argmax(1))


def zoom(picture: Tensor, window: Tensor, layout: Layout) -> Tensor:
    """The window, as large as the frame is in the working size."""
    rows = centres(layout.height, window) / layout.content_height + (2 * window[0, 1:2] - 1)
    columns = centres(layout.width, window) / layout.content_width + (2 * window[0, :1] - 1)
    return _sample(picture, rows, columns)


def fuse(
    coarse: Tensor, fovea: Tensor, window: Tensor, layout: Layout, stride: int = 2, weight: float = FOVEA_SHARE
) -> Tensor:
    """Both branches' logits, averaged at `stride`. The fovea fades out towards its edge, so no seam shows."""
    height, width = layout.height // stride, layout.width // stride
    # Where each pixel lies in the window, from 0 to 1.
    rows = centres(height, window) * (2 * stride) / layout.content_height - 2 * window[0, 1:2]
    columns = centres(width, window) * (2 * stride) / layout.content_width - 2 * window[0, :1]
    share = weight * _fade(rows)[:, None] * _fade(columns)
    fovea = _sample(
        fovea,
        rows * (2 * layout.content_height / layout.height) - 1,
        columns * (2 * layout.content_width / layout.width) - 1,
    )
    return finite(resize(coarse, (height, width))) * (1 - share) + finite(fovea) * share


def _fade(place: Tensor) -> Tensor:
    return (torch.minimum(place, 1 - place) / FEATHER).clamp(0, 1)


def _sample(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return F.grid_sample(x, points(rows, columns)[None].to(x.dtype), padding_mode="border", align_corners=False)
