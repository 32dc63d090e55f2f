"""What the launch files share."""

from pathlib import Path
from typing import Any

from launch.action import Action
from launch.actions import DeclareLaunchArgument, Shutdown
from launch.launch_context import LaunchContext
from launch_ros.actions import Node

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.resources import resource
from foveanet_ros.settings import Settings

ON_OR_OFF = ["true", "false", "True", "False"]


def declare_settings(**defaults: str) -> list[Action]:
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
    settings = Settings(**given).model_dump(mode="json", include=set(given))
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
