"""What the launch files share."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from launch.action import Action
from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    OpaqueFunction,
    PopLaunchConfigurations,
    PushLaunchConfigurations,
    Shutdown,
)
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.resources import resource
from foveanet_ros.settings import Settings

ON_OR_OFF = ["true", "false", "True", "False"]


def isolated_launch(
    arguments: Sequence[DeclareLaunchArgument], start: Callable[[LaunchContext], list[Action]]
) -> LaunchDescription:
    """A launch that takes only the arguments passed to it, and leaves none of its defaults behind.

    All files of a launch share one set of arguments, and a robot's own often has a `model` or a `params_file`.
    """

    def forget_inherited(context: LaunchContext) -> None:
        for name in {argument.name for argument in arguments} - _passed_arguments(context):
            context.launch_configurations.pop(name, None)

    steps = [OpaqueFunction(function=forget_inherited), *arguments, OpaqueFunction(function=start)]
    return LaunchDescription([PushLaunchConfigurations(), *steps, PopLaunchConfigurations()])


def _passed_arguments(context: LaunchContext) -> set[str]:
    """The names given to the innermost include, which `ros2 launch` itself makes of its command line.

    The context does not say which include is running, but launch visits each action inside its parent's call.
    """
    for caller in inspect.stack(context=0):
        for value in caller.frame.f_locals.values():
            if isinstance(value, IncludeLaunchDescription):
                names = (normalize_to_list_of_substitutions(name) for name, _ in value.launch_arguments)
                return {perform_substitutions(context, name) for name in names}
    return set(context.launch_configurations)


def declare_settings(**defaults: str) -> list[DeclareLaunchArgument]:
    """`params_file`, and an argument for each setting. One that is left empty comes from that file."""
    shipped = str(resource("config") / "foveanet.yaml")
    return [
        DeclareLaunchArgument("params_file", default_value=shipped, description="The node's parameter file."),
        *(
            DeclareLaunchArgument(name, default_value=defaults.get(name, ""), description=field.description)
            for name, field in Settings.model_fields.items()
        ),
    ]


def foveanet_node(context: LaunchContext, parameters: dict[str, Any], environment: dict[str, str]) -> Action:
    arguments = context.launch_configurations
    given = {name: arguments[name] for name in Settings.model_fields if arguments[name]}
    typed = {name: value for name, value in given.items() if name != "mode"}  # The file's model may have other modes.
    settings = given | Settings(**typed).model_dump(mode="json", include=set(typed))
    params_file = Path(arguments["params_file"]).expanduser()
    if not params_file.is_file():  # launch_ros would only warn, and the node would run on its defaults.
        raise FoveaNetError(f"The parameter file {params_file} does not exist. Check params_file.")
    return Node(
        package="foveanet_ros",
        executable="foveanet_node",
        name="foveanet",
        namespace="",  # With its full name known, the arguments also win over a file that names the node.
        parameters=[params_file, settings | parameters],
        additional_env=environment,
        output="screen",
        on_exit=end_launch,
    )


def end_launch(event: Any, context: LaunchContext) -> Action:
    """For `on_exit`. `ros2 launch` would otherwise report success to a supervisor when a process has failed."""
    if event.returncode and not context.is_shutdown:
        raise FoveaNetError(f"{event.process_name} failed. Its own message is above.")
    return Shutdown()
