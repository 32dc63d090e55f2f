"""Perspective-aware segmentation of driving scenes."""

from pkgutil import extend_path

from foveanet_ros.camera.calibration import CameraModel, Pose, RectifiedCamera
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Frame
from foveanet_ros.ground.costmap import UNKNOWN, Costmap
from foveanet_ros.ground.detections import Detection
from foveanet_ros.ground.picture import draw_costmap
from foveanet_ros.ground.scan import Scan
from foveanet_ros.ground.settings import GroundSettings
from foveanet_ros.ground.view import Ground, GroundView
from foveanet_ros.media.drawing import colorize, overlay
from foveanet_ros.observation import Observation
from foveanet_ros.result import IGNORED, Box, Fovea, Output, Result
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings
from foveanet_ros.stream import Stream

# A checkout has no `msg`: rosidl generates it in another folder of this name.
__path__ = extend_path(__path__, __name__)

__all__ = [
    "IGNORED",
    "UNKNOWN",
    "Box",
    "CameraModel",
    "Costmap",
    "Detection",
    "Fovea",
    "FoveaNetError",
    "Frame",
    "Ground",
    "GroundSettings",
    "GroundView",
    "Observation",
    "Output",
    "Pose",
    "RectifiedCamera",
    "Result",
    "Scan",
    "Segmenter",
    "Settings",
    "Stream",
    "colorize",
    "draw_costmap",
    "overlay",
]
