"""Both launch files under the real `ros2 launch`. They inherit the tests' loopback profile as the user's own."""

import os
import shutil
import signal
from importlib.util import find_spec

import psutil
import pytest
import yaml

from foveanet_ros.ros.dds import MALLOC, profile_variables

pytestmark = pytest.mark.skipif(not (find_spec("launch_ros") and shutil.which("ros2")), reason="needs launch_ros")
INFO = "foveanet_ros/msg/FrameInfo"


@pytest.fixture
def launch(start, tiny_model, monkeypatch):
    for name in MALLOC:
        monkeypatch.delenv(name, raising=False)

    def launch(file, environment=None, **arguments):
        words = [f"{name}:={value}" for name, value in {"model": tiny_model, **arguments}.items()]
        return start("ros2", "launch", "foveanet_ros", f"{file}.launch.py", *words, **environment or {})

    return launch


def test_the_vehicle_needs_tensorrt(launch):
    vehicle = launch("vehicle", {"CUDA_VISIBLE_DEVICES": ""})
    assert vehicle.finish() == 1
    assert "TensorRT" in vehicle.output


@pytest.mark.parametrize("key", ["/**", "/**/foveanet", "foveanet"])
def test_the_vehicles_arguments_win_over_its_parameter_file(key, launch, folder, tmp_path, start, subscribe, probe):
    file = tmp_path / "my car.yaml"
    file.write_text(yaml.safe_dump({key: {"ros__parameters": {"mode": "fast", "backend": "tensorrt"}}}))
    infos = subscribe("/foveanet/camera/info", INFO)
    vehicle = launch("vehicle", params_file=file, topic="/front/image", backend="cpu", refine="false")
    start("foveanet", "play", folder, "--topic", "/front/image", "--loop")
    probe.wait(lambda: infos)

    assert (infos[0].mode, infos[0].backend) == ("fast", "cpu")
    (node,) = psutil.Process(vehicle.pid).children()
    profile = {name: os.environ[name] for name in profile_variables(os.environ)}
    assert node.environ().items() >= (MALLOC | profile).items()
    os.killpg(vehicle.pid, signal.SIGINT)
    assert vehicle.finish() == 0


def test_an_include_takes_only_what_it_is_passed_and_leaves_nothing_behind(tiny_model, tmp_path, start, probe):
    parent = tmp_path / "robot.launch.xml"
    parent.write_text(
        f"""<launch>
          <arg name="mode" default="simulation"/>
          <arg name="params_file" default="navigation.yaml"/>
          <arg name="backend" default="gazebo"/>
          <include file="$(find-pkg-share foveanet_ros)/launch/vehicle.launch.py">
            <arg name="backend" value="cpu"/>
            <arg name="model" value="{tiny_model}"/>
          </include>
          <arg name="precision" default="double"/>
          <log message="The robot has $(var mode), $(var topic) and $(var precision)."/>
        </launch>"""
    )
    robot = start("ros2", "launch", parent, "topic:=/scan")
    probe.wait(lambda: "Segmenting" in robot.output or robot.poll() is not None)
    assert "Segmenting /camera/image_raw in mode accurate." in robot.output
    assert "The robot has simulation, /scan and double." in robot.output


@pytest.mark.parametrize(
    ("file", "arguments", "named"),
    [
        ("vehicle", {"params_file": "missing.yaml"}, "missing.yaml"),
        ("vehicle", {"mode": "quick"}, "quick"),
        ("replay", {"input": "missing.mcap"}, "missing.mcap"),
    ],
)
def test_a_wrong_argument_is_named(file, arguments, named, launch):
    launched = launch(file, **arguments)
    assert launched.finish() == 1
    assert named in launched.output


def test_a_folder_replays_in_a_loop_even_without_a_screen(launch, folder, subscribe, probe):
    infos = subscribe("/foveanet/camera/info", INFO)
    launch(
        "replay", environment={"DISPLAY": "", "WAYLAND_DISPLAY": ""}, input=folder, backend="cpu", mode="fast", rate=2
    )
    probe.wait(lambda: len(infos) > 5)
    assert {info.header.stamp.sec for info in infos} == {0}


def test_a_bag_replays_at_its_own_pace(launch, write_bag, frames, subscribe, probe):
    infos = subscribe("/foveanet/front/info", INFO)
    launch("replay", input=write_bag({"/front/image_raw": frames}), rviz="false", backend="cpu", mode="fast")
    assert probe.wait(lambda: infos)[0].header.frame_id == "optical"


def test_a_bag_replays_frame_by_frame_and_the_launch_ends(launch, write_bag, frames):
    bag = write_bag({"/front/image_raw": frames, "/rear/image_raw": frames})
    replay = launch("replay", input=bag, rviz="false", backend="cpu", loop="false", frame_by_frame="true")
    assert replay.finish() == 0
    assert "Played 10 frames." in replay.output
