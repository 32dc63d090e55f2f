"""A camera's lens, and where the camera is. Axes and pixels follow ROS: REP 103 and `sensor_msgs/CameraInfo`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from foveanet_ros.distortion import COEFFICIENTS, distortion
from foveanet_ros.errors import CalibrationError

# The columns are an optical frame's right, down and ahead, for a camera that looks along the vehicle's x.
_OPTICAL_AXES = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


@dataclass(frozen=True, eq=False)
class Pose:
    """A rigid transform from a child frame's coordinates to its parent's, as TF has it."""

    matrix: NDArray[np.float64]  # 4×4.

    @classmethod
    def of(cls, translation: ArrayLike = (0, 0, 0), rotation: ArrayLike = ((1, 0, 0), (0, 1, 0), (0, 0, 1))) -> "Pose":
        """From metres and a 3×3 matrix."""
        matrix = np.eye(4)
        matrix[:3, :3] = rotation
        matrix[:3, 3] = translation
        return cls(matrix)

    @classmethod
    def from_quaternion(cls, translation: Sequence[float], xyzw: Sequence[float]) -> "Pose":
        return cls.of(translation, Rotation.from_quat(xyzw).as_matrix())

    @classmethod
    def mount(
        cls, height: float, pitch: float = 0, yaw: float = 0, roll: float = 0, x: float = 0, y: float = 0
    ) -> "Pose":
        """A camera's optical frame on a vehicle, in metres and degrees.

        Pitch is downwards, yaw is to the left, and roll is clockwise as seen from behind the camera.
        """
        body = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True)
        return cls.of((x, y, height), body.as_matrix() @ _OPTICAL_AXES)

    @property
    def rotation(self) -> NDArray[np.float64]:
        return self.matrix[:3, :3]

    @property
    def translation(self) -> NDArray[np.float64]:
        return self.matrix[:3, 3]

    @property
    def quaternion(self) -> NDArray[np.float64]:
        """x, y, z and w."""
        return np.asarray(Rotation.from_matrix(self.rotation).as_quat())

    def inverse(self) -> "Pose":
        return Pose.of(-self.rotation.T @ self.translation, self.rotation.T)

    def __matmul__(self, child: "Pose") -> "Pose":
        return Pose(self.matrix @ child.matrix)

    def apply(self, points: ArrayLike) -> NDArray[np.float32]:
        """Rows of x, y and z, from the child's frame to the parent's."""
        matrix = self.matrix.astype(np.float32)
        moved = matrix[:3, :3] @ np.asarray(points, np.float32).T  # Each coordinate ends up contiguous.
        moved += matrix[:3, 3:]
        return moved.T


@dataclass(frozen=True)
class CameraModel:
    """The fields of a `CameraInfo`. `k` and `d` describe raw frames, and `p` rectified ones."""

    width: int  # Of the whole sensor, before `roi` and `binning`.
    height: int
    k: tuple[float, ...]  # 3×3, by rows.
    d: tuple[float, ...] = ()
    distortion_model: str = "plumb_bob"
    p: tuple[float, ...] = ()  # 3×4, by rows.
    binning: tuple[int, int] = (1, 1)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)  # x, y, width and height. All zero for the whole sensor.
    rectified: bool = False  # Whether the frames are.

    def __post_init__(self) -> None:
        for name in ("k", "d", "p"):  # Arrays are welcome, but a model must be hashable.
            object.__setattr__(self, name, tuple(np.ravel(getattr(self, name)).astype(float).tolist()))
        name, matrix, length = ("p", self.p, 12) if self.rectified else ("k", self.k, 9)
        if len(matrix) != length or not np.isfinite(matrix).all() or min(matrix[0], matrix[length // 3 + 1]) <= 0:
            raise CalibrationError(f"The camera is not calibrated: its `{name}` has no focal length. Calibrate it.")
        lengths = COEFFICIENTS.get(self.distortion_model, ())
        if self._distorts and not (len(self.d) in lengths and np.isfinite(self.d).all()):
            raise CalibrationError(
                f"The distortion model {self.distortion_model!r} with d = {list(self.d)} cannot be used. "
                f"Calibrate with one of {', '.join(COEFFICIENTS)}, or use the rectified frames."
            )

    @classmethod
    def from_message(cls, info: Any, rectified: bool = False) -> "CameraModel":
        """From a `sensor_msgs/CameraInfo`."""
        binning = max(info.binning_x, 1), max(info.binning_y, 1)
        roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
        return cls(info.width, info.height, info.k, info.d, info.distortion_model, info.p, binning, roi, rectified)

    @classmethod
    def pinhole(cls, width: int, height: int, field_of_view: float) -> "CameraModel":
        """A camera without distortion, from its angle across the frame's width, in degrees."""
        if not 0 < field_of_view < 180:
            raise CalibrationError(f"A field of view is between 0 and 180 degrees, not {field_of_view:g}.")
        focal = width / 2 / math.tan(math.radians(field_of_view) / 2)
        return cls(width, height, (focal, 0, (width - 1) / 2, 0, focal, (height - 1) / 2, 0, 0, 1))

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the frames that this describes."""
        return (self.roi[2] or self.width) // self.binning[0], (self.roi[3] or self.height) // self.binning[1]

    @cached_property
    def centre(self) -> NDArray[np.float64]:
        """Where the rays meet in the optical frame: the origin, but for the second camera of a stereo pair."""
        if not self.rectified:
            return np.zeros(3)
        projection = np.reshape(self.p, (3, 4))
        return np.asarray(-np.linalg.solve(projection[:, :3], projection[:, 3]), np.float64)

    def project(self, points: ArrayLike) -> NDArray[np.float32]:
        """The pixel (x, y) of each row of points in the optical frame. NaN for one that the lens cannot see."""
        x, y, z = np.asarray(points, np.float32).T - self.centre.astype(np.float32)[:, None]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            if self._distorts:
                x, y = distortion(self.distortion_model, self.d, self._corner).apply(x, y, z)
            else:
                scale = np.where(z > 0, 1 / z, np.float32(np.nan))
                x, y = x * scale, y * scale
            (fx, skew, cx), (_, fy, cy) = self._intrinsics[:2].tolist()
            return np.stack([fx * x + skew * y + cx, fy * y + cy]).T

    def rays(self, pixels: ArrayLike) -> NDArray[np.float64]:
        """The unit direction in the optical frame of each row of pixels. NaN where the lens shows nothing."""
        ideal = self._normalise(pixels)
        if self._distorts:
            ideal = distortion(self.distortion_model, self.d, self._corner).undo(ideal[:, :2])
        return np.asarray(ideal / np.linalg.norm(ideal, axis=1, keepdims=True))

    @property
    def _distorts(self) -> bool:
        return not self.rectified and (any(self.d) or self.distortion_model == "equidistant")

    @cached_property
    def _intrinsics(self) -> NDArray[np.float64]:
        """The camera matrix for the frames as they come, cropped and binned."""
        sensor = np.reshape(self.p, (3, 4))[:, :3] if self.rectified else np.reshape(self.k, (3, 3))
        (across, down), (left, top) = self.binning, self.roi[:2]
        to_frame = [[1 / across, 0, (0.5 - left) / across - 0.5], [0, 1 / down, (0.5 - top) / down - 0.5]]
        return np.vstack([to_frame @ np.vstack([sensor[:2], (0, 0, 1)]), (0, 0, 1)])

    @cached_property
    def _corner(self) -> float:
        """How far from the axis the frame reaches, in focal lengths."""
        width, height = self.size
        corners = self._normalise([(0, 0), (width, 0), (0, height), (width, height)])
        return float(np.hypot(corners[:, 0], corners[:, 1]).max())

    def _normalise(self, pixels: ArrayLike) -> NDArray[np.float64]:
        rows = np.reshape(pixels, (-1, 2))
        return np.column_stack([rows, np.ones(len(rows))]) @ np.linalg.inv(self._intrinsics).T
