"""Perspective-aware segmentation of driving scenes."""

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Frame
from foveanet_ros.result import IGNORED, Box, Fovea, Output, Result
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings
from foveanet_ros.stream import Stream

__all__ = [
    "IGNORED",
    "Box",
    "Fovea",
    "FoveaNetError",
    "Frame",
    "Output",
    "Result",
    "Segmenter",
    "Settings",
    "Stream",
]
