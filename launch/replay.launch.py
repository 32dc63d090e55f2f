"""Replays a bag, a video or a folder of images through the node, and shows the result in RViz."""

import sys
from pathlib import Path

from ament_index_python import get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, Shutdown, TimerAction
from launch.logging import launch_config
from launch_ros.actions import Node

from foveanet_ros.media.inputs import open_recording
from foveanet_ros.media.recording import Recording
from foveanet_ros.replay import setup
from foveanet_ros.replay.rosbag2 import rosbag2_command
from foveanet_ros.ros.dds import large_frame_settings
from foveanet_ros.ros.launching import ON_OR_OFF, declare_settings, end_launch, foveanet_node, isolated_launch
from launch import Action, LaunchContext, LaunchDescription

SWITCHES = {
    "loop": ("true", "Start again at the end. Otherwise the launch ends there."),
    "use_sim_time": ("true", "Publish the recording's time on /clock, for the node, and for RViz if there is /tf."),
    "frame_by_frame": ("false", "Wait for each frame's mask, so that none is dropped, instead of keeping the rate."),
    "rviz": ("true", "Open RViz, where it is installed. Closing it ends the launch."),
}
HEAD_START = 5.0  # Seconds for the node, since `ros2 bag play` cannot wait for a subscriber.


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument("input", description="A ROS 2 or ROS 1 bag, a video, or a folder of images."),
        DeclareLaunchArgument(
            "topic", default_value="", description="The one camera of a bag, or track of a video, to segment."
        ),
        DeclareLaunchArgument("rate", default_value="1.0", description="2 plays twice as fast."),
        *(
            DeclareLaunchArgument(name, default_value=default, description=description, choices=ON_OR_OFF)
            for name, (default, description) in SWITCHES.items()
        ),
        *declare_settings(),
    ]
    return isolated_launch(arguments, start)


def start(context: LaunchContext) -> list[Action]:
    arguments, environment = context.launch_configurations, large_frame_settings(context.environment)
    recording = open_recording(Path(arguments["input"]).expanduser(), arguments["topic"].split())
    use_sim_time = is_on(context, "use_sim_time")
    parameters = setup.node_parameters(recording, is_on(context, "frame_by_frame"), use_sim_time)
    actions = [foveanet_node(context, parameters, environment), player(context, recording, environment)]
    if not is_on(context, "rviz"):
        return actions
    if not (is_installed("rviz2") and setup.has_screen(context.environment)):
        return [LogInfo(msg="There is no rviz2 or no screen, so the results are only published."), *actions]
    config = setup.write_rviz_config(recording, Path(launch_config.log_dir))
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["--display-config", str(config)],
        parameters=[{"use_sim_time": use_sim_time and setup.rviz_needs_clock(recording)}],
        additional_env=environment,
        on_exit=Shutdown(),
    )
    return [*actions, rviz]


def player(context: LaunchContext, recording: Recording, environment: dict[str, str]) -> Action:
    options = ["--rate", context.launch_configurations["rate"]]
    if is_on(context, "loop"):
        options.append("--loop")
    if is_on(context, "use_sim_time"):
        options.append("--clock")
    process = {"name": "player", "additional_env": environment, "output": "screen", "on_exit": end_launch}
    frame_by_frame = is_on(context, "frame_by_frame")
    if not frame_by_frame and (command := rosbag2_command(recording, is_installed)):
        return TimerAction(period=HEAD_START, actions=[ExecuteProcess(cmd=command + options, **process)])
    options.append("--frame-by-frame" if frame_by_frame else "--wait")
    options += [f"--topic={topic}" for topic in recording.cameras]
    command = [sys.executable, "-m", "foveanet_ros", "play", str(recording.path.absolute())]
    return ExecuteProcess(cmd=command + options, **process)


def is_on(context: LaunchContext, switch: str) -> bool:
    return context.launch_configurations[switch].lower() == "true"


def is_installed(package: str) -> bool:
    return package in get_packages_with_prefixes()
