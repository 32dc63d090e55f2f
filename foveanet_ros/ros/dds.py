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
    *PROFILE_VARIABLES,
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_SUPER_CLIENT",
    "ROS_LOCALHOST_ONLY",
    "FASTDDS_ENVIRONMENT_FILE",
    "FASTDDS_BUILTIN_TRANSPORTS",
)


def profile_variables(environment: Mapping[str, str]) -> tuple[str, ...]:
    """Those to set. Jazzy ignores the new name, and Kilted warns of the old one. The wheels name no distribution."""
    if not environment.get("ROS_DISTRO"):
        return PROFILE_VARIABLES
    return PROFILE_VARIABLES[1:] if _is_after_jazzy(environment) else PROFILE_VARIABLES[:1]


def own_profile(environment: Mapping[str, str]) -> Path | None:
    """The Fast DDS profile that the user has chosen, by a variable or by a file in the working folder."""
    heeded = PROFILE_VARIABLES if _is_after_jazzy(environment) else profile_variables(environment)
    named = [Path(environment[name]) for name in heeded if environment.get(name)]
    return next(iter(named or filter(Path.exists, map(Path, _FOUND_BY_NAME))), None)


def large_frame_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables to add. They override nothing that the user has set."""
    settings = {name: value for name, value in MALLOC.items() if name not in environment}
    if own_profile(environment) or environment.get("FASTDDS_BUILTIN_TRANSPORTS"):
        return settings
    # ROS restricts only its own UDP transport, and not one that a profile adds.
    profile = _profile("loopback" if _is_kept_local(environment) else "large_frames")
    return settings | dict.fromkeys(profile_variables(environment), str(profile))


def loopback_environment() -> dict[str, str]:
    """This process's environment, changed so that ROS stays on this computer and in a domain of its own."""
    profile = _profile("loopback")
    profile.stat()  # Without it, Fast DDS would use every interface.
    kept = {name: value for name, value in os.environ.items() if name not in _WAYS_OUT}
    domain = 1 + os.getpid() % 100
    local = {
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",  # LOCALHOST adds a transport that binds every interface.
        "SKIP_DEFAULT_XML_FILE": "1",
        "ROS_DOMAIN_ID": str(domain + (str(domain) == kept.get("ROS_DOMAIN_ID"))),
    }
    return MALLOC | kept | local | dict.fromkeys(profile_variables(kept), str(profile))


def _is_after_jazzy(environment: Mapping[str, str]) -> bool:
    return environment.get("ROS_DISTRO", "") > "jazzy"  # They are named in alphabetical order.


def _is_kept_local(environment: Mapping[str, str]) -> bool:
    """As this distribution reads it: Kilted has dropped ROS_LOCALHOST_ONLY, and Humble knows nothing else."""
    if environment.get("ROS_LOCALHOST_ONLY") == "1" and not _is_after_jazzy(environment):
        return True
    if environment.get("ROS_DISTRO") == "humble" or environment.get("ROS_STATIC_PEERS"):
        return False
    return environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"


def _profile(name: str) -> Path:
    return resource("config") / f"fastdds_{name}.xml"
