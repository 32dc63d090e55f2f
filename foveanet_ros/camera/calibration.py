"""A camera's lens, and where the camera is. Axes and pixels follow ROS: REP 103 and `sensor_msgs/CameraInfo`."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from foveanet_ros.camera.distortion import COEFFICIENTS, distortion
from foveanet_ros.errors import CalibrationError

# The columns are an optical frame's right, down and ahead, for a camera that looks along the vehicle's x.
_OPTICAL_AXES = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


@dataclass(frozen=True, eq=False)
class Pose:
    """A rigid transform from a child frame's coordinates to its parent's, as TF has it."""

    rotation: NDArray[np.float64]  # 3×3.
    translation: NDArray[np.float64]  # Metres.

    @classmethod
    def from_quaternion(cls, translation: Sequence[float], xyzw: Sequence[float] = (0, 0, 0, 1)) -> "Pose":
        return cls(Rotation.from_quat(xyzw).as_matrix(), np.array(translation, np.float64))

    @classmethod
    def mount(
        cls, height: float, pitch: float = 0, yaw: float = 0, roll: float = 0, x: float = 0, y: float = 0
    ) -> "Pose":
        """A camera's optical frame on a vehicle, in metres and degrees.

        Pitch is downwards, yaw is to the left, and roll is clockwise as seen from behind the camera.
        """
        body = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True)
        return cls(body.as_matrix() @ _OPTICAL_AXES, np.array([x, y, height], np.float64))

    @property
    def quaternion(self) -> NDArray[np.float64]:
        """x, y, z and w."""
        return np.asarray(Rotation.from_matrix(self.rotation).as_quat())

    def inverse(self) -> "Pose":
        return Pose(self.rotation.T, -self.rotation.T @ self.translation)

    def __matmul__(self, child: "Pose") -> "Pose":
        return Pose(self.rotation @ child.rotation, self.rotation @ child.translation + self.translation)

    def apply(self, points: ArrayLike) -> NDArray[np.float32]:
        """Rows of x, y and z, from the child's frame to the parent's."""
        moved = self.rotation.astype(np.float32) @ np.asarray(points, np.float32).T  # Each axis ends up contiguous.
        moved += self.translation.astype(np.float32)[:, None]
        return moved.T


@dataclass(frozen=True)
class Region:
    """The part of the sensor that a frame shows. All zeros stand for the whole."""

    x_offset: int = 0
    y_offset: int = 0
    width: int = 0
    height: int = 0
    do_rectify: bool = False


@dataclass(frozen=True)
class CameraModel:
    """The fields of `sensor_msgs/CameraInfo`, for raw frames, which `k` and `d` describe. Matrices are kept flat."""

    width: int  # Of the whole sensor, before `roi` and binning.
    height: int
    k: tuple[float, ...]
    d: tuple[float, ...] = ()
    distortion_model: str = "plumb_bob"
    r: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
    p: tuple[float, ...] = (0.0,) * 12
    binning_x: int = 0
    binning_y: int = 0
    roi: Region = Region()

    def __post_init__(self) -> None:
        for name in "kdrp":  # Arrays are welcome, but a model must be hashable.
            object.__setattr__(self, name, tuple(np.ravel(getattr(self, name)).astype(float).tolist()))

    @classmethod
    def from_message(cls, info: Any) -> "CameraModel":
        """From a `CameraInfo` of rclpy or of a bag."""
        roi = Region(**{name: getattr(info.roi, name) for name in asdict(Region())})
        lens = info.k, info.d, info.distortion_model, info.r, info.p
        return cls(info.width, info.height, *lens, info.binning_x, info.binning_y, roi)

    @classmethod
    def pinhole(cls, width: int, height: int, field_of_view: float) -> "CameraModel":
        """A camera without distortion, from its angle across the frame's width, in degrees."""
        if not 0 < field_of_view < 180:
            raise CalibrationError(f"A field of view is between 0 and 180 degrees, not {field_of_view:g}.")
        focal = width / 2 / math.tan(math.radians(field_of_view) / 2)
        across, down = (focal, 0, (width - 1) / 2), (0, focal, (height - 1) / 2)
        return cls(width, height, k=(*across, *down, 0, 0, 1), p=(*across, 0, *down, 0, 0, 0, 1, 0))

    @property
    def frame_size(self) -> tuple[int, int]:
        """The width and height of the frames that it describes."""
        width = (self.roi.width or self.width) // max(self.binning_x, 1)
        height = (self.roi.height or self.height) // max(self.binning_y, 1)
        return width, height

    @cached_property
    def fault(self) -> str:
        """Why it cannot be used, if so. A driver without a calibration publishes zeros."""
        matrix = self._projection
        if not (np.isfinite(matrix).all() and (matrix.diagonal() > 0).all()):
            return "The camera is not calibrated: its CameraInfo has no focal length. Calibrate it."
        lengths = COEFFICIENTS.get(self.distortion_model, ())
        if self._distorts and not (len(self.d) in lengths and np.isfinite(self.d).all()):
            return (
                f"The distortion model {self.distortion_model!r} with d = {list(self.d)} cannot be used. "
                f"Calibrate with one of {', '.join(COEFFICIENTS)}, or use the rectified frames."
            )
        return ""

    @property
    def is_calibrated(self) -> bool:
        return not self.fault

    @property
    def focal_length(self) -> float:
        """Pixels of the frame to one radian, at its middle."""
        return float(self._intrinsics[0, 0])

    @cached_property
    def centre(self) -> NDArray[np.float64]:
        """Where the rays meet in the optical frame: the origin, but for the second camera of a stereo pair."""
        self._check()
        return np.asarray(-np.linalg.solve(self._projection[:, :3], self._projection[:, 3]), np.float64)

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
        """For rows of (x, y) in the frame, the way from `centre` to a depth of 1. NaN where the lens shows nothing."""
        ideal = self._normalise(pixels)
        if self._distorts:
            ideal = distortion(self.distortion_model, self.d, self._corner).undo(ideal[:, :2])
        return np.asarray(ideal / ideal[:, 2:])

    def _check(self) -> None:
        if self.fault:
            raise CalibrationError(self.fault)

    @property
    def _projection(self) -> NDArray[np.float64]:
        """3×4, for the whole sensor."""
        return np.column_stack([np.reshape(self.k, (3, 3)), np.zeros(3)])

    @property
    def _distorts(self) -> bool:
        return any(self.d) or self.distortion_model == "equidistant"

    @cached_property
    def _intrinsics(self) -> NDArray[np.float64]:
        """The camera matrix for the frames as they come, cropped and binned."""
        self._check()
        across, down = max(self.binning_x, 1), max(self.binning_y, 1)
        left, top = self.roi.x_offset, self.roi.y_offset
        to_frame = [[1 / across, 0, (0.5 - left) / across - 0.5], [0, 1 / down, (0.5 - top) / down - 0.5]]
        return np.vstack([to_frame @ self._projection[:, :3], (0, 0, 1)])

    @cached_property
    def _corner(self) -> float:
        """How far from the axis the frame reaches, in focal lengths."""
        width, height = self.frame_size
        corners = self._normalise([(0, 0), (width, 0), (0, height), (width, height)])
        return float(np.hypot(corners[:, 0], corners[:, 1]).max())

    def _normalise(self, pixels: ArrayLike) -> NDArray[np.float64]:
        rows = np.reshape(pixels, (-1, 2))
        return np.column_stack([rows, np.ones(len(rows))]) @ np.linalg.inv(self._intrinsics).T


class RectifiedCamera(CameraModel):
    """The same fields for rectified frames, which `p` describes."""

    @classmethod
    def of(cls, camera: CameraModel) -> "RectifiedCamera":
        return cls(**{field.name: getattr(camera, field.name) for field in fields(camera)})

    @property
    def _projection(self) -> NDArray[np.float64]:
        return np.reshape(self.p, (3, 4))

    @property
    def _distorts(self) -> bool:
        return False
