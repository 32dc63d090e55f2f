"""The node's parameters: the library's settings, and those that only a node has."""

import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError, field_validator
from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor, SetParametersResult
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.validate_topic_name import validate_topic_name

from foveanet_ros.errors import FoveaNetError, describe
from foveanet_ros.ground.mount import MountSettings
from foveanet_ros.ground.settings import GroundSettings
from foveanet_ros.node.unused_parameters import check_names, check_node_names, check_qos_overrides
from foveanet_ros.settings import Settings
from foveanet_ros.topics import SHARED_TOPICS, TOPICS

LIVE = ("mode", "refine", "deadline", "aim_timeout", "warn_after", "max_age", "startup_grace")
AT_START = ("cameras", "autostart")
# The parameter for each field of `GroundSettings`. Under the one for `costs` is a parameter for each class given.
GROUND = {key: key if key.endswith("_frame") else f"ground.{key}" for key in GroundSettings.model_fields}
COSTS = f"{GROUND.pop('costs')}."


def _checked_topic_name(topic: str) -> str:
    try:
        validate_topic_name(topic)
    except InvalidTopicNameException as error:
        raise ValueError(str(error).splitlines()[0].rstrip(":")) from None
    return topic


TopicName = Annotated[str, AfterValidator(_checked_topic_name)]


class NodeSettings(Settings):
    cameras: list[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]] = Field(
        default=["camera"], min_length=1, description="The cameras' names, as they appear in the output topics."
    )
    autostart: bool = Field(default=True, description="Configure and activate without a lifecycle manager.")
    lidar_topic: TopicName = Field(default="/lidar/points", description="The PointCloud2 topic that `points` labels.")
    deadline: float = Field(default=0.1, ge=0.001, le=10.0, description="Seconds that mode auto allows a frame.")
    aim_timeout: float = Field(default=1.0, ge=0.01, le=3600.0, description="Seconds that an aim holds the fovea.")
    warn_after: float = Field(
        default=2.0, ge=0.1, le=3600.0, description="Seconds before a silent, frozen or blinded camera is reported."
    )
    max_age: float = Field(
        default=1.0, ge=0.01, le=86400.0, description="Seconds that a frame's stamp may differ from its arrival."
    )
    startup_grace: float = Field(
        default=0.0, ge=0.0, le=3600.0, description="Seconds, beyond warn_after, that a first frame may take."
    )

    @field_validator("cameras")
    @classmethod
    def _are_distinct(cls, names: list[str]) -> list[str]:
        if len(set(names)) < len(names):
            raise ValueError("each camera needs a name of its own")
        return names


class CameraSettings(BaseModel):
    topic: TopicName = Field(description="The camera's topic of images or video packets.")
    ego_mask: Path | None = Field(default=None, description="A picture that is white on the vehicle's own body.")
    mount: MountSettings = MountSettings()


class Parameters:
    """Declares them, and keeps `settings`, `cameras` and `ground` valid and current. Any thread may read those."""

    def __init__(self, node: Node) -> None:
        self.in_use = False  # From configure to cleanup.
        # rclpy has no public way to see what the user gave, short of declaring all of it unchecked.
        given = {name: parameter.value for name, parameter in node._parameter_overrides.items()}
        fields = dict(NodeSettings.model_fields)
        values = {name: given.get(name, field.default) for name, field in fields.items()}
        for camera in _node_settings(values).cameras:
            for key, default in {"topic": f"/{camera}/image_raw", "ego_mask": None}.items():
                name = f"{camera}.{key}"
                fields[name], values[name] = CameraSettings.model_fields[key], given.get(name, default)
            fields |= {f"{camera}.{key}": field for key, field in MountSettings.model_fields.items()}
        fields |= {name: GroundSettings.model_fields[key] for key, name in GROUND.items()}
        fields |= {name: GroundSettings.model_fields["costs"] for name in given if name.startswith(COSTS)}
        values = {name: given.get(name, field.default) for name, field in fields.items()} | values
        self._accept(values)
        for name, value in values.items():
            node.declare_parameter(name, "" if value is None else value, _descriptor(name, fields[name]))
        self._node, self._given = node, list(given)
        check_node_names(sys.argv, node.get_fully_qualified_name(), values)
        check_names(given, node.get_parameters_by_prefix(""))
        node.add_on_set_parameters_callback(self._on_set)

    def check_qos_overrides(self) -> None:
        """Call it once every publisher and input is made."""
        check_qos_overrides(self._given, self._node.get_parameters_by_prefix(""), TOPICS | SHARED_TOPICS)

    def _accept(self, values: dict[str, Any]) -> None:
        settings = _node_settings(values)
        cameras = {camera: _camera_settings(camera, values) for camera in settings.cameras}
        self.ground = _ground_settings(values)
        self.settings, self.cameras, self._values = settings, cameras, values

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {p.name: p.value for p in parameters if p.name in self._values}
        try:
            for name, value in changes.items():
                if value is None:
                    raise FoveaNetError(f"{name} cannot be deleted. Give it a value.")
                unchanged = value == (self._values[name] if self._values[name] is not None else "")
                if not unchanged and (name in AT_START or (self.in_use and name not in LIVE)):
                    raise FoveaNetError(f"{name} cannot change now. {_when(name)}")
            self._accept(self._values | changes)
        except FoveaNetError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)


def _node_settings(values: dict[str, Any]) -> NodeSettings:
    chosen = {name: values[name] for name in NodeSettings.model_fields}
    chosen["model"] = chosen["model"] or None
    return NodeSettings(**chosen)


def _camera_settings(camera: str, values: dict[str, Any]) -> CameraSettings:
    chosen = {"topic": values[f"{camera}.topic"], "ego_mask": values[f"{camera}.ego_mask"] or None}
    try:
        mount = MountSettings(**{key: values[f"{camera}.{key}"] for key in MountSettings.model_fields})
        return CameraSettings(**chosen, mount=mount)
    except ValidationError as error:
        raise FoveaNetError(f"Wrong setting. {camera}.{describe(error)}") from None
    except FoveaNetError as error:
        raise FoveaNetError(f"{error} (camera {camera})") from None


def _ground_settings(values: dict[str, Any]) -> GroundSettings:
    costs = {name.removeprefix(COSTS): value for name, value in values.items() if name.startswith(COSTS)}
    return GroundSettings(**{key: values[name] for key, name in GROUND.items()}, costs=costs)


def _when(name: str) -> str:
    if name in LIVE:
        return "It can change at any time."
    if name in AT_START:
        return "It is read once, when the node starts."
    return "It can change while the node is unconfigured: deactivate and clean up first."


def _descriptor(name: str, field: FieldInfo) -> ParameterDescriptor:
    # Dynamic typing leaves the checking to pydantic, which takes `1` for `1.0` and explains itself.
    descriptor = ParameterDescriptor(
        description=field.description, additional_constraints=_when(name), dynamic_typing=True
    )
    if field.annotation is float:
        lowest, highest = field.metadata
        descriptor.floating_point_range = [FloatingPointRange(from_value=lowest.ge, to_value=highest.le)]
    return descriptor
