"""The road users in a frame, and how many of the small ones a fovea holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.datasets.objects import road_user_pixels
from foveanet_ros.datasets.reader import Sample
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.result import Fovea

_SPECK = 16  # Pixels. A connected region under this size is a slip of the labeller's brush, or a scrap of an object.


@dataclass(frozen=True)
class Instance:
    class_id: int
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    small: bool


def find_instances(sample: Sample, classes: Sequence[SemanticClass], small_height: int) -> list[Instance]:
    """The data set's own instances. Where it has none, connected regions of one class stand in for them."""
    return [
        Instance(class_id, rows, columns, bool(np.ptp(rows) + 1 < small_height))
        for class_id, rows, columns in road_user_pixels(sample, classes)
        if sample.instances is not None or len(rows) >= _SPECK
    ]


def small_centres(sample: Sample, instances: Sequence[Instance], small_height: int) -> NDArray[np.floating]:
    """The centre (x, y) of each small road user's box, in pixels."""
    if sample.boxes is not None:
        small = sample.boxes[sample.boxes[:, 4] - sample.boxes[:, 2] < small_height]
        return (small[:, 1:3] + small[:, 3:]) / 2
    axes = [axis for one in instances if one.small for axis in (one.columns, one.rows)]
    return np.reshape([(axis.min() + axis.max() + 1) / 2 for axis in axes], (-1, 2))


def count_held(centres: NDArray[np.floating], fovea: Fovea) -> int:
    offsets = centres - (fovea.x, fovea.y)
    return int(((offsets >= 0) & (offsets < (fovea.width, fovea.height))).all(1).sum())
