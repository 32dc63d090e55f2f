"""Between camera pixels and the graphs' small inputs and outputs."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.frame import Pixels
from foveanet_ros.layout import CELL, Layout
from foveanet_ros.result import IGNORED, Box, Fovea

Floats = NDArray[np.float32]

CENTRE_PULL = 1e-3  # Only breaks ties, as on a flat heatmap.
STEADY_PULL = 0.15  # Moving a tenth of the frame must gain 1.5% in heat.
AIM_PULL = 1e4
MIN_BOX_SCORE = 0.3


def anchor(layout: Layout, previous: Floats | None = None, aim: tuple[float, float] | None = None) -> Floats:
    """What draws the fovea: the planner's aim, or else its previous window, or else the centre."""
    if aim is not None and np.isfinite(aim).all():
        left, top = np.clip(np.divide(aim, (layout.camera_width, layout.camera_height)) - 0.25, 0, 0.5)
        return np.array([[left, top, AIM_PULL]], np.float32)
    if previous is not None:
        return np.array([[previous[0, 0], previous[0, 1], STEADY_PULL]], np.float32)
    return np.array([[0.25, 0.25, CENTRE_PULL]], np.float32)


def ego_tensors(ego_mask: Pixels | None, layout: Layout) -> dict[str, NDArray[Any]]:
    size = layout.camera_width, layout.camera_height
    ego = np.zeros(size[::-1], np.uint8)
    if ego_mask is not None:
        ego[cv2.resize((ego_mask != 0).astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0] = IGNORED
    return {"ego": ego[None, None], "visible": to_cells((ego == 0).astype(np.float32), layout)}


def to_cells(values: Floats, layout: Layout) -> Floats:
    """A map over the frame, at the heatmap's size and padded with zeros."""
    columns, rows = layout.content_width // CELL, layout.content_height // CELL
    cells = np.zeros((1, 1, layout.height // CELL, layout.width // CELL), np.float32)
    cells[0, 0, :rows, :columns] = cv2.resize(values, (columns, rows), interpolation=cv2.INTER_AREA)
    return cells


def heatmap(heat: Floats, layout: Layout) -> Floats:
    content = heat[0, 0, : layout.content_height // CELL, : layout.content_width // CELL]
    content = np.nan_to_num(content, posinf=0).clip(0)
    return np.asarray(cv2.resize(content, (layout.camera_width, layout.camera_height)), np.float32)


def fovea(window: Floats, layout: Layout) -> Fovea:
    left, top, score = window[0].tolist()
    width, height = layout.camera_width, layout.camera_height
    return Fovea(int(left * width), int(top * height), (width + 1) // 2, (height + 1) // 2, score)


def boxes(rows: Floats, layout: Layout, road_users: Sequence[int]) -> tuple[Box, ...]:
    camera = np.array([layout.camera_width, layout.camera_height] * 2)
    rows = rows[0, rows[0, :, 4] >= MIN_BOX_SCORE] if road_users else rows[0, :0]
    corners = camera * np.clip(rows[:, :4] * CELL / ([layout.content_width, layout.content_height] * 2), 0, 1)
    return tuple(
        Box(left, top, right - left, bottom - top, score, road_users[int(kind)])
        for (left, top, right, bottom), (score, kind) in zip(corners.tolist(), rows[:, 4:].tolist(), strict=True)
        if right > left and bottom > top
    )
