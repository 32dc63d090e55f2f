"""The ground's results as the fields of ROS messages."""

from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from foveanet_ros.frame import Pixels
from foveanet_ros.ground.cloud import UINT8, Cloud
from foveanet_ros.ground.costmap import Costmap
from foveanet_ros.ground.detections import Detection
from foveanet_ros.ground.scan import Scan
from foveanet_ros.manifest import SemanticClass

Make = Callable[..., Any]
Fields = dict[str, Any]


def costmap_fields(costmap: Costmap, header: Any, make: Make) -> Fields:
    side = len(costmap.cells)
    info = make(
        "nav_msgs/msg/MapMetaData",
        map_load_time=header.stamp,
        resolution=costmap.resolution,
        width=side,
        height=side,
        origin=_pose(costmap.corner, costmap.corner, make),
    )
    return {"header": header, "info": info, "data": costmap.cells.reshape(-1)}


def scan_fields(scan: Scan, header: Any) -> Fields:
    return {
        "header": header,
        "angle_min": scan.angle_min,
        "angle_max": float(scan.angles[-1]),
        "angle_increment": scan.angle_increment,
        "range_min": scan.range_min,
        "range_max": scan.range_max,
        "ranges": array("f", scan.ranges.tobytes()),
    }


def cloud_fields(cloud: Cloud, class_ids: Pixels, confidences: Pixels, make: Make) -> Fields:
    offsets, records = cloud.with_labels(class_ids, confidences)
    added = [
        make("sensor_msgs/msg/PointField", name=name, offset=offset, datatype=UINT8, count=1)
        for name, offset in offsets.items()
    ]
    kept = {name: getattr(cloud.message, name) for name in ("header", "height", "width", "is_bigendian", "is_dense")}
    step = records.shape[1]
    return kept | {
        "fields": [*cloud.message.fields, *added],
        "point_step": step,
        "row_step": step * cloud.message.width,
        "data": records.reshape(-1),
    }


def detection_message(detection: Detection, class_name: str, header: Any, make: Make) -> Any:
    box = detection.box
    covariance = np.zeros((6, 6))
    if detection.covariance is not None:
        covariance[:2, :2] = detection.covariance
    pose = _pose(*(detection.position or (0.0, 0.0)), make)
    result = make(
        "vision_msgs/msg/ObjectHypothesisWithPose",
        hypothesis=make("vision_msgs/msg/ObjectHypothesis", class_id=class_name, score=box.score),
        pose=make("geometry_msgs/msg/PoseWithCovariance", pose=pose, covariance=covariance.reshape(-1)),
    )
    middle = make("vision_msgs/msg/Point2D", x=box.x + box.width / 2, y=box.y + box.height / 2)
    centre = make("vision_msgs/msg/Pose2D", position=middle)
    bbox = make("vision_msgs/msg/BoundingBox2D", center=centre, size_x=float(box.width), size_y=float(box.height))
    return make("vision_msgs/msg/Detection2D", header=header, results=[result], bbox=bbox)


def label_info_fields(classes: Sequence[SemanticClass], make: Make) -> Fields:
    entries = [
        make("vision_msgs/msg/VisionClass", class_id=class_id, class_name=entry.name)
        for class_id, entry in enumerate(classes)
    ]
    return {"class_map": entries}


def _pose(x: float, y: float, make: Make) -> Any:
    position, orientation = make("geometry_msgs/msg/Point", x=x, y=y), make("geometry_msgs/msg/Quaternion", w=1.0)
    return make("geometry_msgs/msg/Pose", position=position, orientation=orientation)
