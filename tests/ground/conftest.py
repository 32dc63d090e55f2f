"""Exact masks of a small scene, from a ray for each pixel. The rays come from OpenCV, not from our lens model."""

import cv2
import numpy as np
import pytest

from foveanet_ros import Frame, Result
from foveanet_ros.datasets.classes import CAMVID
from foveanet_ros.ground.view import Ground
from foveanet_ros.observation import Observation
from foveanet_ros.sample import Label


class Scene:
    """A road along x between two kerbs, with boxes (label, lowest corner, highest corner) on it."""

    KERBS = (-2.73, 3.35)

    def __init__(self, *boxes):
        self.boxes = boxes

    def cast(self, eye, rays):
        """Each ray's label, and how many of its lengths away that is."""
        with np.errstate(divide="ignore", invalid="ignore"):
            nearest = np.where(rays[:, 2] < 0, -eye[2] / rays[:, 2], np.inf)
            y = eye[1] + nearest * rays[:, 1]
            ground = np.where((y > self.KERBS[0]) & (y < self.KERBS[1]), Label.ROAD, Label.SIDEWALK)
            labels = np.where(np.isfinite(nearest), ground, Label.SKY).astype(np.uint8)
            for label, low, high in self.boxes:
                first, second = (low - eye) / rays, (high - eye) / rays
                enters, leaves = np.minimum(first, second).max(axis=1), np.maximum(first, second).min(axis=1)
                hit = (enters > 0) & (enters < leaves) & (enters < nearest)
                labels[hit], nearest[hit] = label, enters[hit]
        return labels, nearest

    def mask(self, camera, pose):
        width, height = camera.frame_size
        pixels = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).reshape(-1, 1, 2).astype(float)
        k, d = np.reshape(camera.k, (3, 3)), np.array(camera.d)
        if camera.distortion_model == "equidistant":
            ideal = cv2.fisheye.undistortPoints(pixels, k, d)
        else:
            ideal = cv2.undistortPoints(pixels, k, d if len(d) else None)
        rays = cv2.convertPointsToHomogeneous(ideal)[:, 0] @ pose.rotation.T
        return self.cast(pose.translation, rays)[0].reshape(height, width)

    def view(self, camera, pose, ground=None, stamp=0, **fields):
        mask = self.mask(camera, pose)
        observation = Observation(Frame(np.zeros((*mask.shape, 3), np.uint8)), stamp, camera=camera, pose=pose)
        return (ground or Ground(CAMVID)).view(observation, Result("exact", "none", 0, mask=mask, **fields))


@pytest.fixture
def scene():
    return Scene
