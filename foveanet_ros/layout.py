"""How a camera's frame is fitted into one of the model's working sizes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

CELL = 8  # Working pixels to one pixel of the heatmap.
MAX_DECIDED_PIXELS = 1_000_000


class Layout(NamedTuple):
    """The frame is scaled to the content size, then padded at the right and the bottom to the working size."""

    camera_width: int
    camera_height: int
    width: int
    height: int
    content_width: int
    content_height: int
    oversampling: int  # A large frame is scaled in two steps, so that it does not alias.
    decided_width: int  # Classes are decided at this size. Only beyond it is a mask enlarged.
    decided_height: int

    @classmethod
    def fit(cls, camera_width: int, camera_height: int, working_sizes: Sequence[tuple[int, int]]) -> "Layout":
        """Takes the working size in which the frame comes out largest, and of two such the smaller."""
        scale, _, width, height = max(
            (min(width / camera_width, height / camera_height), -width * height, width, height)
            for width, height in working_sizes
        )
        coarsening = math.ceil(math.sqrt(camera_width * camera_height / MAX_DECIDED_PIXELS))
        return cls(
            camera_width,
            camera_height,
            width,
            height,
            content_width=CELL * max(1, round(camera_width * scale / CELL)),
            content_height=CELL * max(1, round(camera_height * scale / CELL)),
            oversampling=2 if scale < 0.5 else 1,
            decided_width=math.ceil(camera_width / coarsening),
            decided_height=math.ceil(camera_height / coarsening),
        )
