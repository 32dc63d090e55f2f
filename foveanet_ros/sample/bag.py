"""Writes the drive as a vehicle would record it."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.camera.calibration import Pose
from foveanet_ros.ground.cloud import FLOAT32, POINT_CLOUD
from foveanet_ros.ground.transforms import TF_MESSAGE
from foveanet_ros.media.bags.message import make
from foveanet_ros.media.bags.writer import BagWriter
from foveanet_ros.message_fields import camera_info_fields, header_message
from foveanet_ros.observation import SECOND
from foveanet_ros.sample import sensors
from foveanet_ros.sample.drive import FRAME_RATE, render
from foveanet_ros.topics import CAMERA_INFO, COMPRESSED_IMAGE

START = 1000 * SECOND  # To TF, a stamp of zero means "the latest".
CAMERA_TOPIC, LIDAR_TOPIC = "/camera/image_raw/compressed", "/lidar/points"
BASE_FRAME, CAMERA_FRAME, LIDAR_FRAME = "base_link", "camera_optical", "lidar"


def write_bag(folder: Path, frames: int = 60, width: int = 960, height: int = 720, seed: int = 0) -> Path:
    """A ROS 2 bag with the camera and its calibration, a lidar, their mounts and the vehicle's odometry."""
    mounts = {CAMERA_FRAME: sensors.CAMERA_MOUNT, LIDAR_FRAME: sensors.LIDAR_MOUNT}
    with BagWriter(folder) as bag:
        bag.record("/tf_static", START, tf_message(START, BASE_FRAME, mounts), latched=True)
        for index in range(frames):
            shot, stamp = render(index, width, height, seed), START + round(index * SECOND / FRAME_RATE)
            header = header_message(stamp, CAMERA_FRAME, make)
            info = make(CAMERA_INFO, header=header, **camera_info_fields(sensors.camera_of(shot), make))
            jpeg = cv2.imencode(".jpg", shot.image[..., ::-1])[1].reshape(-1)
            bag.record("/tf", stamp, tf_message(stamp, "odom", {BASE_FRAME: sensors.odometry(index)}))
            bag.record("/camera/camera_info", stamp, info)
            bag.record(LIDAR_TOPIC, stamp, cloud_message(stamp, LIDAR_FRAME, sensors.sweep(shot)[0]))
            bag.record(CAMERA_TOPIC, stamp, make(COMPRESSED_IMAGE, header=header, format="jpeg", data=jpeg))
    return folder


def tf_message(stamp: int, parent: str, children: dict[str, Pose]) -> Any:
    transforms = []
    for child, pose in children.items():
        translation = make("geometry_msgs/msg/Vector3", **dict(zip("xyz", pose.translation.tolist(), strict=True)))
        rotation = make("geometry_msgs/msg/Quaternion", **dict(zip("xyzw", pose.quaternion.tolist(), strict=True)))
        transform = make("geometry_msgs/msg/Transform", translation=translation, rotation=rotation)
        header = header_message(stamp, parent, make)
        transforms.append(
            make("geometry_msgs/msg/TransformStamped", header=header, child_frame_id=child, transform=transform)
        )
    return make(TF_MESSAGE, transforms=transforms)


def cloud_message(stamp: int, frame_id: str, records: NDArray[np.void]) -> Any:
    """From records of `sensors.POINT`."""
    fields = [
        make("sensor_msgs/msg/PointField", name=name, offset=4 * number, datatype=FLOAT32, count=1)
        for number, name in enumerate(sensors.POINT.names or ())
    ]
    return make(
        POINT_CLOUD,
        header=header_message(stamp, frame_id, make),
        height=1,
        width=len(records),
        fields=fields,
        point_step=records.itemsize,
        row_step=records.nbytes,
        data=records.view(np.uint8),
        is_dense=True,
    )
