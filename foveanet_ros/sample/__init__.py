"""The sample drive: a seeded, rendered street with exact labels."""

from foveanet_ros.sample.drive import FRAME_RATE, Shot, render
from foveanet_ros.sample.files import write_cityscapes, write_drive
from foveanet_ros.sample.raster import Label

__all__ = ["FRAME_RATE", "Label", "Shot", "render", "write_cityscapes", "write_drive"]
