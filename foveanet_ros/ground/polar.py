"""The ground as one camera sees it, sampled by bearing and distance from the point under that camera.

Whatever stands upright stays on one bearing, for any lens, pitch or roll. So each row is a problem in one dimension.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.camera.calibration import CameraModel, Pose
from foveanet_ros.errors import CalibrationError
from foveanet_ros.frame import Pixels
from foveanet_ros.ground.settings import GroundSettings

REACH = 20.0  # In camera heights. There, half a degree of pitch makes an error of a sixth.
MIN_HEIGHT = 0.05

_SKYWARD = np.radians(15)  # Samples go on to this elevation, where a low camera sees the body of a lorry.
_FAR_SAMPLES = 48


class Lookup:
    """Picks the same elements from each of many images. Where a place lies outside them, it gives 255."""

    def __init__(self, columns: NDArray[Any], rows: NDArray[Any], width: int, inside: NDArray[np.bool_]) -> None:
        self.inside = inside
        columns, rows = np.where(inside, columns, 0), np.where(inside, rows, 0)
        self._indices = rows.astype(np.intp) * width + columns.astype(np.intp)
        self._outside = np.where(inside, np.uint8(0), np.uint8(255))

    def __call__(self, image: Pixels) -> Pixels:
        return np.asarray(image.take(self._indices, mode="clip") | self._outside)


class PolarGrid:
    """Rows are bearings, anticlockwise. Columns are even steps out to `reach`, then ever flatter lines of sight."""

    def __init__(self, camera: CameraModel, pose: Pose, settings: GroundSettings) -> None:
        self.camera, self.pose = camera, pose
        x, y, self.height = (pose.rotation @ camera.centre + pose.translation).tolist()
        if self.height < MIN_HEIGHT:
            raise CalibrationError(
                f"The camera is {self.height:.2f} m above {settings.base_frame}. "
                "Set base_frame to a frame on the ground, such as base_footprint."
            )
        self.origin = np.array([x, y], np.float32)
        self.reach = min(REACH * self.height, settings.range + math.hypot(x, y))
        self.step = settings.resolution / 2
        self.near_columns = math.ceil(self.reach / self.step)

        near = (np.arange(self.near_columns) + 0.5) * self.step
        depressions = np.arctan2(self.height, near)
        # Squared, so that the samples are densest just beyond the reach.
        far = depressions[-1] - (depressions[-1] + _SKYWARD) * np.linspace(0, 1, _FAR_SAMPLES + 1)[1:] ** 2
        self.depressions = np.concatenate([depressions, far])
        self.distances = np.concatenate([near, self.height / np.tan(np.maximum(far, 1e-6))])

        self.bearing_step = 0.7 * settings.resolution / max(self.reach, 10 * settings.resolution)
        self.bearings = self._bearings_in_view(settings.base_frame)
        self.sample = self._pixels(self.bearings, self.depressions)

    def places(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The x and y around the vehicle of each sample within reach."""
        distances = self.distances[: self.near_columns].astype(np.float32)
        bearings = self.bearings.astype(np.float32)[:, None]
        return self.origin[0] + distances * np.cos(bearings), self.origin[1] + distances * np.sin(bearings)

    def locate(self, x: NDArray[np.float32], y: NDArray[np.float32]) -> Lookup:
        """Picks the sample at each of these places around the vehicle."""
        x, y = x - self.origin[0], y - self.origin[1]
        columns = np.sqrt(x * x + y * y) / np.float32(self.step)
        turns = (np.arctan2(y, x) - np.float32(self.bearings[0] - self.bearing_step / 2)) / np.float32(math.tau)
        rows = (turns - np.floor(turns)) * np.float32(math.tau / self.bearing_step)
        inside = (columns < self.near_columns) & (rows < len(self.bearings))
        return Lookup(columns, rows, len(self.distances), inside)

    def _bearings_in_view(self, base_frame: str) -> NDArray[np.float64]:
        around = np.radians(np.arange(360))
        seen = self._pixels(around, self.depressions[self.near_columns - 1 :: -4]).inside
        degrees = np.flatnonzero(seen.any(axis=1))
        if not len(degrees):
            raise CalibrationError(
                f"The camera sees no ground within {self.reach:.1f} m of it. Check that its transform from "
                f"{base_frame} ends in an optical frame: x to the right, y down and z ahead."
            )
        gaps = np.diff(degrees, append=degrees[0] + 360)
        first = degrees[(gaps.argmax() + 1) % len(degrees)] - 1
        span = min(362 - gaps.max(), 360)
        return np.radians(first) + np.arange(math.ceil(np.radians(span) / self.bearing_step)) * self.bearing_step

    def _pixels(self, bearings: NDArray[Any], depressions: NDArray[Any]) -> Lookup:
        level = np.stack([np.cos(bearings), np.sin(bearings), np.zeros_like(bearings)])
        to_optical = self.pose.rotation.T.astype(np.float32)
        ahead = (to_optical @ level.astype(np.float32))[..., None] * np.cos(depressions, dtype=np.float32)
        down = -to_optical[:, 2, None] * np.sin(depressions, dtype=np.float32) + self.camera.centre[:, None]
        points = ahead + down[:, None].astype(np.float32)
        found = find_pixels(self.camera, points.reshape(3, -1).T)
        columns, rows, inside = (array.reshape(len(bearings), len(depressions)) for array in found)
        return Lookup(columns, rows, self.camera.frame_size[0], inside)


def find_pixels(camera: CameraModel, points: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Each point's column and row, still to be rounded down, and whether that is in the frame."""
    (x, y), (width, height) = camera.project(points).T + np.float32(0.5), camera.frame_size
    return x, y, (x >= 0) & (x < width) & (y >= 0) & (y < height)
