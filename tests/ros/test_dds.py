import os
import subprocess
import sys
from pathlib import Path

import pytest

from foveanet_ros.ros import dds

OLD, NEW = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
LOOPBACK_ONLY = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-")


@pytest.fixture(autouse=True)
def empty_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def profiles(settings):
    return {Path(settings[name]).name for name in dds.PROFILE_VARIABLES if name in settings}


def arrivals(*arguments, wrapper=(), environment=None):
    command = [*wrapper, sys.executable, Path(__file__).with_name("large_frames.py"), *map(str, arguments)]
    output = subprocess.check_output(command, env=environment, text=True, timeout=180)
    return output.splitlines()[-1]  # Fast DDS logs there too.


def test_the_default_profile_reaches_other_hosts_unless_ros_is_kept_local():
    assert profiles(dds.large_frame_settings({})) == {"fastdds_large_frames.xml"}
    assert profiles(dds.large_frame_settings({"ROS_LOCALHOST_ONLY": "1"})) == {"fastdds_loopback.xml"}


@pytest.mark.parametrize(
    ("distro", "variables", "profile"),
    [
        ("humble", {"ROS_LOCALHOST_ONLY": "1"}, "loopback"),
        ("humble", {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, "large_frames"),
        ("jazzy", {"ROS_LOCALHOST_ONLY": "1"}, "loopback"),
        ("jazzy", {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, "loopback"),
        ("kilted", {"ROS_LOCALHOST_ONLY": "1"}, "large_frames"),
        ("kilted", {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, "loopback"),
        ("kilted", {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": "localhost"}, "large_frames"),
    ],
)
def test_the_node_reaches_as_far_as_the_rest_of_its_distribution(distro, variables, profile):
    assert profiles(dds.large_frame_settings({"ROS_DISTRO": distro, **variables})) == {f"fastdds_{profile}.xml"}


@pytest.mark.parametrize(("distro", "name"), [("humble", OLD), ("jazzy", OLD), ("kilted", NEW), ("rolling", NEW)])
def test_each_distribution_gets_the_variable_that_it_reads_without_a_warning(distro, name, monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", distro)
    for environment in (dds.large_frame_settings({"ROS_DISTRO": distro}), dds.loopback_environment()):
        assert environment.keys() & {OLD, NEW} == {name}


def test_a_variable_that_the_distribution_ignores_is_no_profile():
    assert dds.own_profile({"ROS_DISTRO": "jazzy", NEW: "mine.xml"}) is None
    assert dds.own_profile({"ROS_DISTRO": "kilted", OLD: "mine.xml"}) == Path("mine.xml")


@pytest.mark.parametrize("name", [*dds.PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"])
def test_the_users_own_transports_stay(name):
    assert dds.large_frame_settings({name: "mine"}) == dds.MALLOC


def test_a_profile_in_the_working_folder_and_the_users_malloc_settings_stay():
    Path("DEFAULT_FASTRTPS_PROFILES.xml").touch()
    assert dds.large_frame_settings({"MALLOC_TRIM_THRESHOLD_": "1"}).keys() == {"MALLOC_MMAP_THRESHOLD_"}


def test_the_demo_stays_on_loopback_whatever_the_shell_says(monkeypatch):
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")
    monkeypatch.setenv("ROS_STATIC_PEERS", "localhost")
    monkeypatch.setenv(dds.PROFILE_VARIABLES[0], "mine.xml")
    environment = dds.loopback_environment()
    assert environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "SYSTEM_DEFAULT"  # Leaves only the profile's transports.
    assert "ROS_STATIC_PEERS" not in environment
    assert profiles(environment) == {"fastdds_loopback.xml"}


@pytest.mark.usefixtures("ros")
def test_large_frames_arrive_on_loopback():
    assert arrivals(2048, 1024) == "10 of 10"


@pytest.fixture
def vehicle(ros):
    """What the launch files set up, in a network namespace that has nothing but loopback."""
    if subprocess.run(["env", *LOOPBACK_ONLY, "true"], capture_output=True).returncode:
        pytest.skip("needs unshare, ip, and the right to make a network namespace")
    settings = dds.large_frame_settings({"ROS_DISTRO": os.environ.get("ROS_DISTRO", "")})
    environment = os.environ | settings | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
    return {"wrapper": LOOPBACK_ONLY, "environment": environment}


def test_4k_frames_arrive_on_a_vehicle(vehicle):
    assert arrivals(3840, 2160, **vehicle) == "10 of 10"


def test_a_peer_without_shared_memory_is_still_reached_as_another_host_is(vehicle):
    udp_only = ["FASTDDS_BUILTIN_TRANSPORTS=UDPv4", *(f"{name}=" for name in dds.PROFILE_VARIABLES)]
    assert arrivals(64, 48, *udp_only, **vehicle) == "10 of 10"
