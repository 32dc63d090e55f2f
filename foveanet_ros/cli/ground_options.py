"""The options for a camera's mount and the ground's geometry, which `segment` and `evaluate` share."""

import argparse
from typing import Any

from pydantic import BaseModel

from foveanet_ros.camera.upright import ROTATIONS
from foveanet_ros.ground.mount import MountSettings
from foveanet_ros.ground.settings import GroundSettings


def add_ground_options(parser: argparse.ArgumentParser) -> None:
    mount = parser.add_argument_group("each camera's mount and lens, in place of a bag's TF and CameraInfo")
    _add(mount, MountSettings, "rotation", type=int, choices=ROTATIONS)
    for name in ("height", "pitch", "field_of_view"):
        _add(mount, MountSettings, name, type=float, metavar="NUMBER")
    _add(mount, MountSettings, "rectified", action=argparse.BooleanOptionalAction)

    ground = parser.add_argument_group("costmap, scan and points")
    ground.add_argument("--lidar", default="", metavar="TOPIC", help="A bag's PointCloud2 topic, if it has several.")
    for name, field in GroundSettings.model_fields.items():
        if name == "costs":
            ground.add_argument(
                "--cost", action="append", default=[], type=_cost, metavar="CLASS=COST", help=field.description
            )
        else:
            metavar = "FRAME" if field.annotation is str else "NUMBER"
            _add(ground, GroundSettings, name, type=field.annotation, metavar=metavar)


def read_mount(arguments: argparse.Namespace) -> MountSettings:
    return MountSettings(**_given(arguments, MountSettings))


def read_ground(arguments: argparse.Namespace) -> GroundSettings:
    return GroundSettings(**_given(arguments, GroundSettings), costs=dict(arguments.cost))


def _add(group: Any, settings: type[BaseModel], name: str, **options: Any) -> None:
    field = settings.model_fields[name]
    group.add_argument(f"--{name.replace('_', '-')}", help=f"{field.description} (default: {field.default})", **options)


def _given(arguments: argparse.Namespace, settings: type[BaseModel]) -> dict[str, Any]:
    values = {name: getattr(arguments, name, None) for name in settings.model_fields}
    return {name: value for name, value in values.items() if value is not None}


def _cost(text: str) -> tuple[str, int]:
    name, _, cost = text.rpartition("=")
    if not (name and cost.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a class and its cost, such as sidewalk=100")
    return name, int(cost)
