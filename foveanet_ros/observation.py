"""A frame, with all that is known of how it was taken."""

from dataclasses import dataclass
from typing import Any

from foveanet_ros.camera.calibration import CameraModel, Pose
from foveanet_ros.camera.upright import ROTATIONS, rotation_of
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Frame, Pixels

SECOND = 10**9  # All times are whole nanoseconds.


@dataclass(frozen=True)
class Observation:
    """What a stream takes, live or from a recording. Only the frame is needed."""

    frame: Frame
    stamp: int | None = None  # When it was taken.
    frame_id: str = ""  # The camera's optical frame.
    camera: CameraModel | None = None
    pose: Pose | None = None  # From the optical frame to the vehicle's base frame, which lies on the ground.
    rotation: int | None = None  # Degrees clockwise that stand the frame upright, if not those that `pose` implies.

    def __post_init__(self) -> None:
        if not isinstance(self.frame, Frame):
            object.__setattr__(self, "frame", Frame(self.frame))
        if self.rotation not in (None, *ROTATIONS):
            raise FoveaNetError(f"A rotation is 0, 90, 180 or 270 degrees, not {self.rotation!r}.")
        # After a change of size, the last calibration may be for other frames.
        if self.camera and self.camera.frame_size != (self.frame.width, self.frame.height):
            object.__setattr__(self, "camera", None)

    @property
    def turn(self) -> int:
        """The degrees clockwise by which the frame is turned for the model."""
        if self.rotation is None:
            return rotation_of(self.pose) if self.pose else 0
        return self.rotation

    @classmethod
    def of(cls, given: "Observation | Frame | Pixels") -> "Observation":
        if isinstance(given, Observation):
            return given
        return cls(given if isinstance(given, Frame) else Frame(given))


def stamp_of(header: Any) -> int:
    """From a `std_msgs/Header` of rclpy or of a bag."""
    return int(header.stamp.sec * SECOND + header.stamp.nanosec)
