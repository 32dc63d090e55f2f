"""OpenCV's lens models, sampled once into a table, since `projectPoints` takes a microsecond for each point."""

from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

# The lengths that `d` may have in each model of `CameraInfo`.
COEFFICIENTS = {"plumb_bob": (4, 5, 8), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}

_WIDEST = np.radians(89.5)  # From the axis. OpenCV's models end at a right angle.
_TABLE_SIDE = 257
_REMAP_COLUMNS = 1024  # `remap` takes no side over 32767, so a list of points is folded into rows.


class Distortion:
    """Between directions and the image plane at one focal length.

    The table is indexed by a direction's stereographic projection, which is about as even as any lens.
    """

    def __init__(self, model: str, coefficients: tuple[float, ...], corner: float) -> None:
        self._model = model
        self._coefficients = np.array(coefficients)
        self._extent = float(np.tan(self._widest_angle(corner) / 2))
        steps = np.linspace(-self._extent, self._extent, _TABLE_SIDE)
        self._stereographic = np.stack(np.meshgrid(steps, steps), axis=-1)
        directions = _directions(self._stereographic.reshape(-1, 2))
        self._table = self._project(directions).reshape(_TABLE_SIDE, _TABLE_SIDE, 2).astype(np.float32)
        self._table[np.linalg.norm(self._stereographic, axis=-1) > self._extent] = np.nan

    def apply(self, x: NDArray[Any], y: NDArray[Any], z: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Where points appear. NaN for those beyond the lens's angle."""
        count, middle = len(x), (_TABLE_SIDE - 1) / 2
        scale = (middle / self._extent) / (np.sqrt(x * x + y * y + z * z) + z)
        places = np.zeros((2, count // _REMAP_COLUMNS + 1, _REMAP_COLUMNS), np.float32)
        for place, coordinate in zip(places, (x, y), strict=True):
            # Unlike `clip`, these also move NaN to the table's rim, which is NaN.
            np.fmin(np.fmax(coordinate * scale + middle, 0), _TABLE_SIDE - 1, out=place.reshape(-1)[:count])
        found = cv2.remap(self._table, places[0], places[1], cv2.INTER_LINEAR).reshape(-1, 2)[:count]
        return found[:, 0], found[:, 1]

    def undo(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """The directions that appear at these points. OpenCV's own iteration diverges for wide lenses."""
        return _directions(self._inverse(points))

    @cached_property
    def _inverse(self) -> Any:
        from scipy.interpolate import LinearNDInterpolator  # Slow to import, and few callers need it.

        table, stereographic = self._table[::2, ::2], self._stereographic[::2, ::2]
        seen = np.isfinite(table[..., 0])
        return LinearNDInterpolator(table[seen], stereographic[seen])

    def _widest_angle(self, corner: float) -> float:
        """Past the frame's corners a polynomial folds back, and would draw what is out of view into the frame."""
        angles = np.linspace(0, _WIDEST, 896)
        radii = self._project(np.column_stack([np.sin(angles), np.zeros_like(angles), np.cos(angles)]))[:, 0]
        beyond = (np.diff(radii) <= 0) | (radii[:-1] > 1.1 * corner)
        return float(angles[max(int(beyond.argmax()), 1)] if beyond.any() else _WIDEST)

    def _project(self, directions: NDArray[np.float64]) -> NDArray[Any]:
        project: Any = cv2.fisheye.projectPoints if self._model == "equidistant" else cv2.projectPoints
        points, _ = project(directions[:, None], np.zeros(3), np.zeros(3), np.eye(3), self._coefficients)
        return np.reshape(points, (-1, 2))


distortion = lru_cache(maxsize=16)(Distortion)


def _directions(stereographic: NDArray[Any]) -> NDArray[np.float64]:
    squared = np.square(stereographic).sum(axis=1, keepdims=True)
    return np.asarray(np.hstack([2 * stereographic, 1 - squared]) / (1 + squared))
