"""Runs the node on live cameras. It fails, and says why, if TensorRT cannot run."""

from launch.actions import DeclareLaunchArgument

from foveanet_ros.ros.dds import large_frame_settings
from foveanet_ros.ros.launching import declare_settings, foveanet_node, isolated_launch
from launch import Action, LaunchContext, LaunchDescription


def generate_launch_description() -> LaunchDescription:
    topic = "The one camera's Image or CompressedImage topic. For several cameras, use params_file."
    arguments = [
        DeclareLaunchArgument("topic", default_value="", description=topic),
        *declare_settings(backend="tensorrt"),
    ]
    return isolated_launch(arguments, start)


def start(context: LaunchContext) -> list[Action]:
    topic = context.launch_configurations["topic"]
    parameters = {"cameras": ["camera"], "camera.topic": topic} if topic else {}
    return [foveanet_node(context, parameters, large_frame_settings(context.environment))]
