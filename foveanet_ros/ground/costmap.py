"""The grid around the vehicle."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.camera.calibration import Pose
from foveanet_ros.ground.classes import LETHAL, UNSEEN
from foveanet_ros.ground.free_space import FreeSpace
from foveanet_ros.ground.polar import PolarGrid
from foveanet_ros.ground.settings import GroundSettings

UNKNOWN = -1
_TO_CELLS = np.where(np.arange(256) <= LETHAL, np.arange(256), UNKNOWN).astype(np.int8)


@dataclass(frozen=True, eq=False)
class Costmap:
    """A square with the base frame's origin at its middle. As in `OccupancyGrid`, columns run along x, rows along y."""

    cells: NDArray[np.int8]  # From 0 for road to 100 for what must not be touched, and `UNKNOWN`.
    resolution: float  # Metres along one cell.

    @classmethod
    def unknown(cls, settings: GroundSettings) -> "Costmap":
        return cls(np.full((settings.cells, settings.cells), UNKNOWN, np.int8), settings.resolution)

    @classmethod
    def from_message(cls, grid: Any) -> "Costmap":
        """From an `OccupancyGrid` that the node or `segment` made."""
        return cls(np.array(grid.data, np.int8).reshape(grid.info.height, grid.info.width), grid.info.resolution)

    @property
    def corner(self) -> float:
        """The x, and the y, at which the first cell begins."""
        return -len(self.cells) * self.resolution / 2

    def centres(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The x and y of each cell's middle."""
        steps = (self.corner + (np.arange(len(self.cells)) + 0.5) * self.resolution).astype(np.float32)
        x, y = np.meshgrid(steps, steps)
        return x, y

    def index(self, x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.intp]:
        """Each place's index in the flattened cells, or their number for a place outside."""
        side = len(self.cells)
        columns, rows = (x - self.corner) / self.resolution, (y - self.corner) / self.resolution
        inside = (columns >= 0) & (columns < side) & (rows >= 0) & (rows < side)
        return np.where(inside, np.floor(rows) * side + np.floor(columns), side * side).astype(np.intp)

    def merged(self, other: "Costmap") -> "Costmap":
        """What either knows, and the higher cost where both do."""
        return Costmap(np.maximum(self.cells, other.cells), self.resolution)

    def moved(self, motion: Pose) -> "Costmap":
        """For another moment. `motion` is from the base frame then to the base frame of this map."""
        middle = np.full(2, (len(self.cells) - 1) / 2)
        turn = motion.rotation[:2, :2]
        matrix = np.column_stack([turn, middle - turn @ middle + motion.translation[:2] / self.resolution])
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        cells = cv2.warpAffine(self.cells.view(np.uint8), matrix, self.cells.shape, flags=flags, borderValue=(UNSEEN,))
        return Costmap(cells.view(np.int8), self.resolution)


class CostmapTables:
    """Between a polar grid's samples and the costmap's cells."""

    def __init__(self, grid: PolarGrid, settings: GroundSettings) -> None:
        blank = Costmap.unknown(settings)
        self._resolution = settings.resolution
        self._sample_of_cell = grid.locate(*blank.centres())
        self._cell_of_sample = blank.index(*grid.places())

    def costmap(self, space: FreeSpace) -> Costmap:
        side = len(self._sample_of_cell.inside)
        cells = np.empty(side * side + 1, np.int8)  # The last takes what lies outside.
        cells[:-1] = cv2.LUT(self._sample_of_cell(space.costs), _TO_CELLS).reshape(-1)
        under = self._cell_of_sample[space.under_vehicles]
        cells[under[cells[under] != LETHAL]] = UNKNOWN
        cells[self._cell_of_sample[space.occupied]] = LETHAL
        return Costmap(cells[:-1].reshape(side, side), self._resolution)
