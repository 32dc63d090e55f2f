"""Times the ground's geometry on one core, with exact masks of the sample drive and the default settings."""

from collections.abc import Callable

import cv2
import numpy as np

from foveanet_ros.benchmark.meters import time_frames
from foveanet_ros.benchmark.order import Case, Order, Row
from foveanet_ros.datasets.classes import CAMVID
from foveanet_ros.frame import Frame
from foveanet_ros.ground.cloud import Cloud
from foveanet_ros.ground.fusion import PairedCloud
from foveanet_ros.ground.messages import cloud_fields
from foveanet_ros.ground.transforms import TransformTree
from foveanet_ros.ground.view import Ground, GroundView
from foveanet_ros.media.bags.message import make
from foveanet_ros.observation import Observation
from foveanet_ros.result import Result
from foveanet_ros.sample import Shot, bag, render, sensors
from foveanet_ros.surroundings import Surroundings
from foveanet_ros.topics import COSTMAP, POINTS

POINT_COUNT = 130_000  # One turn of a lidar with 64 beams.
FRAMES = 3


def costmap(order: Order, case: Case) -> Row:
    """From a mask to the costmap's message and the scan."""
    ground = Ground(CAMVID)
    surroundings = Surroundings(ground.settings, TransformTree(), make, send=lambda *_: None)

    def serve(new_view: Callable[[], GroundView]) -> object:
        view = new_view()
        surroundings.add_frame("camera", view.stamp, view, [COSTMAP], now=0)
        return view.scan

    return time_frames(order, serve, [_viewer(ground, shot) for shot in _shots(case)])


def points(order: Order, case: Case) -> Row:
    """From a cloud's message to the labelled one's."""
    ground, transforms = Ground(CAMVID), TransformTree()
    transforms.add(bag.tf_message(0, bag.BASE_FRAME, {bag.LIDAR_FRAME: sensors.LIDAR_MOUNT}), static=True)
    pairs = []
    for shot in _shots(case):
        cloud = bag.cloud_message(0, bag.LIDAR_FRAME, np.resize(sensors.sweep(shot)[0], POINT_COUNT))
        pairs.append(PairedCloud(Cloud(cloud), [_viewer(ground, shot)()]))

    def serve(pair: PairedCloud) -> object:
        return make(POINTS.type, **cloud_fields(pair.cloud, *pair.labels(ground.settings, transforms), make))

    return time_frames(order, serve, pairs)


def _shots(case: Case) -> list[Shot]:
    cv2.setNumThreads(1)  # The process is this measurement's own.
    return [render(37 * number, case.width, case.height) for number in range(FRAMES)]


def _viewer(ground: Ground, shot: Shot) -> Callable[[], GroundView]:
    """A view keeps what it has computed, so each round needs a new one."""
    observation = Observation(Frame(shot.image), camera=sensors.camera_of(shot), pose=sensors.CAMERA_MOUNT)
    result = Result("exact", "none", 0.0, mask=shot.labels, confidence=np.full_like(shot.labels, 255))
    return lambda: ground.view(observation, result)
