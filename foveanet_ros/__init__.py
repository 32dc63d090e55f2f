"""Perspective-aware segmentation of driving scenes."""

from pkgutil import extend_path

from foveanet_ros.calibration import CameraModel, Pose
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Frame
from foveanet_ros.observation import Observation
from foveanet_ros.result import IGNORED, Box, Fovea, Output, Result
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings
from foveanet_ros.stream import Stream

# A checkout has no `msg`: rosidl generates it in another folder of this name.
__path__ = extend_path(__path__, __name__)

__all__ = [
    "IGNORED",
    "Box",
    "CameraModel",
    "Fovea",
    "FoveaNetError",
    "Frame",
    "Observation",
    "Output",
    "Pose",
    "Result",
    "Segmenter",
    "Settings",
    "Stream",
]
