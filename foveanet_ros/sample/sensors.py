"""The sample vehicle's calibration, odometry and lidar, in ROS's axes: x ahead, y left and z up."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from foveanet_ros.camera.calibration import CameraModel, Pose
from foveanet_ros.sample.drive import CAMERA_HEIGHT, FRAME_RATE, Shot
from foveanet_ros.sample.raster import Label
from foveanet_ros.sample.street import LANE, SPEED, centre

CAMERA_MOUNT = Pose.mount(CAMERA_HEIGHT, x=1.5)
LIDAR_MOUNT = Pose.from_quaternion((1.5, 0, CAMERA_HEIGHT + 0.1))
LIDAR_RANGE = 70.0
POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("intensity", "<f4")])
_ELEVATIONS, _AZIMUTHS = np.radians(np.linspace(-22, 9, 48)), np.radians(np.arange(0, 360, 0.4))


def camera_of(shot: Shot) -> CameraModel:
    height, width = shot.labels.shape
    projection = np.column_stack([shot.intrinsics, np.zeros(3)])
    return CameraModel(width, height, tuple(shot.intrinsics.flat), (0,) * 5, p=tuple(projection.flat))


def odometry(index: int) -> Pose:
    """From the base frame to a fixed one, when this frame is taken."""
    along = SPEED * index / FRAME_RATE
    heading = -np.arctan2(centre(along + 1) - centre(along), 1)
    under_camera = Pose(Rotation.from_rotvec([0, 0, heading]).as_matrix(), np.array([along, -centre(along) - LANE, 0]))
    return under_camera @ Pose.from_quaternion((-CAMERA_MOUNT.translation[0], 0, 0))


def sweep(shot: Shot) -> tuple[NDArray[np.void], NDArray[np.uint8]]:
    """A spinning lidar's points in its own frame, and their true labels.

    Ranges come from the shot's depth. Outside the camera's view there is only level road.
    """
    azimuth, elevation = (grid.reshape(-1) for grid in np.meshgrid(_AZIMUTHS, _ELEVATIONS))
    beams = np.column_stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)])
    lengths = np.where(beams[:, 2] < 0, -CAMERA_HEIGHT / beams[:, 2], np.inf)
    labels, intensity = np.full(len(beams), Label.ROAD, np.uint8), np.full(len(beams), 0.3)

    camera = camera_of(shot)
    pixels = camera.project(beams @ CAMERA_MOUNT.rotation).round()
    seen = ((pixels >= 0) & (pixels < camera.frame_size)).all(axis=1)
    columns, rows = pixels[seen].astype(int).T
    beams[seen] = camera.rays(pixels[seen]) @ CAMERA_MOUNT.rotation.T
    lengths[seen] = shot.depth[rows, columns]
    labels[seen] = shot.labels[rows, columns]
    intensity[seen] = shot.image[rows, columns, 0] / 255

    returns = lengths < LIDAR_RANGE
    points = LIDAR_MOUNT.inverse().apply(CAMERA_MOUNT.translation + beams[returns] * lengths[returns, None])
    records = np.column_stack([points, intensity[returns]]).astype("<f4", order="C")
    return records.view(POINT)[:, 0], labels[returns]
