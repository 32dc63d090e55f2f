"""A frame, with all that is known of how it was taken."""

from dataclasses import dataclass

from foveanet_ros.calibration import CameraModel, Pose
from foveanet_ros.frame import Frame, Pixels

SECOND = 10**9  # All times are whole nanoseconds.


@dataclass(frozen=True)
class Observation:
    """What a stream takes, live or from a recording. Only the frame is needed."""

    frame: Frame
    stamp: int | None = None  # When it was taken.
    frame_id: str = ""  # The camera's optical frame.
    camera: CameraModel | None = None
    pose: Pose | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.frame, Frame):
            object.__setattr__(self, "frame", Frame(self.frame))
        # After a change of size, the last calibration may be for other frames.
        if self.camera and self.camera.frame_size != (self.frame.width, self.frame.height):
            object.__setattr__(self, "camera", None)

    @classmethod
    def of(cls, given: "Observation | Frame | Pixels") -> "Observation":
        if isinstance(given, Observation):
            return given
        return cls(given if isinstance(given, Frame) else Frame(given))
