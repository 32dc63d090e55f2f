"""Between camera pixels and the graphs' small inputs and outputs."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.frame import Floats, Pixels, copy
from foveanet_ros.layout import CELL, Layout
from foveanet_ros.manifest import Manifest
from foveanet_ros.result import IGNORED, Box, Fovea, Output

MIN_BOX_SCORE = 0.3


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


def read(output: Output, tensor: NDArray[Any], layout: Layout, manifest: Manifest) -> Any:
    """A field of `Result`, from the tensor that holds it. Most are pictures at the camera's size already."""
    match output:
        case Output.FOVEA:
            return fovea(tensor, layout)
        case Output.HEATMAP:
            return heatmap(tensor, layout)
        case Output.BOXES:
            return boxes(tensor, layout, manifest.road_users)
        case _:
            return copy(tensor[0, 0])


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
