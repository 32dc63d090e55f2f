"""The environment that a process needs for large frames to arrive. It must be set before the process starts."""

import os
from collections.abc import Mapping
from pathlib import Path

from foveanet_ros.resources import resource

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")  # Up to Jazzy, and after it.
# Otherwise glibc hands each frame's memory back to the kernel, and faults it in again for the next.
MALLOC = {"MALLOC_TRIM_THRESHOLD_": "268435456", "MALLOC_MMAP_THRESHOLD_": "33554432"}

_FOUND_BY_NAME = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
_WAYS_OUT = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_SUPER_CLIENT",
    "ROS_LOCALHOST_ONLY",
    "FASTDDS_ENVIRONMENT_FILE",
    "FASTDDS_BUILTIN_TRANSPORTS",
)


def own_profile(environment: Mapping[str, str]) -> Path | None:
    """The Fast DDS profile that the user has chosen, by a variable or by a file in the working folder."""
    named = [Path(environment[name]) for name in PROFILE_VARIABLES if environment.get(name)]
    return next(iter(named or filter(Path.exists, map(Path, _FOUND_BY_NAME))), None)


def large_frame_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables to add. They override nothing that the user has set."""
    settings = {name: value for name, value in MALLOC.items() if name not in environment}
    if own_profile(environment) or environment.get("FASTDDS_BUILTIN_TRANSPORTS"):
        return settings
    # ROS_LOCALHOST_ONLY restricts only ROS's own UDP transport, and not one that a profile adds.
    return settings | _profile("loopback" if environment.get("ROS_LOCALHOST_ONLY") == "1" else "large_frames")


def loopback_environment() -> dict[str, str]:
    """This process's environment, changed so that ROS stays on this computer and in a domain of its own."""
    profile = _profile("loopback")
    Path(profile[PROFILE_VARIABLES[0]]).stat()  # Without it, Fast DDS would use every interface.
    kept = {name: value for name, value in os.environ.items() if name not in _WAYS_OUT}
    domain = 1 + os.getpid() % 100
    local = {
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",  # LOCALHOST adds a transport that binds every interface.
        "SKIP_DEFAULT_XML_FILE": "1",
        "ROS_DOMAIN_ID": str(domain + (str(domain) == kept.get("ROS_DOMAIN_ID"))),
    }
    return MALLOC | kept | local | profile


def _profile(name: str) -> dict[str, str]:
    return dict.fromkeys(PROFILE_VARIABLES, str(resource("config") / f"fastdds_{name}.xml"))
