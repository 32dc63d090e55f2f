"""Where free ground ends, as a laser at the base frame's origin would measure it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.ground.classes import LETHAL, UNSEEN
from foveanet_ros.ground.free_space import FreeSpace
from foveanet_ros.ground.polar import PolarGrid
from foveanet_ros.ground.settings import GroundSettings

# A ray that passes beside the view for longer than this many times `range_min` would clear what no one saw.
MAX_BLIND_START = 1.5


@dataclass(frozen=True, eq=False)
class Scan:
    """Radians and metres, anticlockwise from the vehicle's x, as in `LaserScan`."""

    ranges: NDArray[np.float32]  # Infinite where the ground is free out to `range_max`, and NaN where that is unknown.
    angle_min: float
    angle_increment: float
    range_min: float  # The camera sees no nearer ground.
    range_max: float

    @property
    def angles(self) -> NDArray[np.float64]:
        return self.angle_min + np.arange(len(self.ranges)) * self.angle_increment


class ScanTables:
    """From the steps along each ray to a polar grid's samples."""

    def __init__(self, grid: PolarGrid, settings: GroundSettings) -> None:
        self._increment, self._step = grid.bearing_step, grid.step
        x, y = grid.places()
        in_view = grid.sample.inside[:, : grid.near_columns]
        x, y = x[in_view], y[in_view]

        farthest = float(np.sqrt((x * x + y * y).max()))
        self._range_max = min(settings.range, 0.9 * farthest)  # So that the rays to the sides get as far.
        middle = math.remainder(grid.bearings.mean(), math.tau)
        angles = np.arctan2(y * math.cos(middle) - x * math.sin(middle), x * math.cos(middle) + y * math.sin(middle))
        self._angle_min = middle + float(angles.min())
        count = math.ceil(float(np.ptp(angles)) / self._increment) + 1

        angles = (self._angle_min + np.arange(count) * self._increment).astype(np.float32)[:, None]
        ranges = (np.arange(max(int(self._range_max / self._step), 1), dtype=np.float32) + 0.5) * self._step
        self._samples = grid.locate(np.cos(angles) * ranges, np.sin(angles) * ranges)

    def scan(self, space: FreeSpace) -> Scan:
        costs = self._samples(space.costs)
        seen = costs != UNSEEN
        blocked = seen & (costs >= LETHAL)
        rays = np.arange(len(costs))

        firsts, ends = seen.argmax(axis=1), blocked.argmax(axis=1)
        nearest = int(firsts[seen[rays, firsts]].min(initial=costs.shape[1] - 1))
        # No step is unseen after the first that is seen.
        unbroken = seen.sum(axis=1, dtype=np.uint16) == costs.shape[1] - firsts
        starts_near = firsts <= MAX_BLIND_START * (nearest + 1)
        # A ray that enters the view from the side may do so behind a thing, and then has no free ground to end.
        hits = blocked[rays, ends] & (starts_near | (ends > firsts))
        ranges = np.where(hits, (ends + 0.5) * self._step, np.where(unbroken & starts_near, np.inf, np.nan))
        return Scan(ranges.astype(np.float32), self._angle_min, self._increment, nearest * self._step, self._range_max)
