"""Checks this computer, and says how to mend what is wrong. Run it in the shell that starts the node or the camera.

The exit status is 1 if the node could not run with these settings. What only slows it down is a warning.
"""

import argparse
import os
import shlex
import shutil
import tempfile
import textwrap
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from foveanet_ros.cli.options import add_settings, read_settings
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.resources import resource
from foveanet_ros.ros import dds
from foveanet_ros.runtime.cache import cache_folder
from foveanet_ros.runtime.tensorrt.device import open_device
from foveanet_ros.runtime.tensorrt.trial import try_tensorrt
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings

MIB = 2**20
SEGMENT = 64 * MIB  # As in the shipped profiles.
ROOM_FOR_ENGINES = 1024 * MIB
SHARED_MEMORY = Path("/dev/shm")
RECEIVE_BUFFER_LIMIT = Path("/proc/sys/net/core/rmem_max")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "backend", "model")


def run(arguments: argparse.Namespace) -> int:
    settings = read_settings(arguments)
    needs_gpu = settings.backend == "tensorrt"
    # Each check returns what it found, or raises with the cause and the remedy.
    checks: list[tuple[str, Callable[[], str], bool]] = [
        ("Model", lambda: check_model(settings), True),
        *([("GPU and TensorRT", check_gpu, needs_gpu)] if settings.backend != "cpu" else []),
        ("Engine cache", check_cache, needs_gpu),
        ("ROS 2", check_ros, False),
        ("DDS", check_cyclone if "cyclone" in os.environ.get("RMW_IMPLEMENTATION", "") else check_fast_dds, False),
        ("Allocator", check_allocator, False),
    ]
    status = 0
    for name, check, vital in checks:
        try:
            verdict, text = "ok", check()
        except (FoveaNetError, OSError) as error:
            verdict, text = "FAILED" if vital else "warning", str(error)
            status |= vital
        print(f"{verdict:8} {name}: {textwrap.indent(text, ' ' * 9).lstrip()}")
    return status


def check_model(settings: Settings) -> str:
    with Segmenter(settings.model_copy(update={"backend": "cpu"})) as segmenter:
        manifest = segmenter.manifest
    lines = [f"{manifest.name}, with {len(manifest.classes)} classes"]
    lines += [f"Origin: {step}" for step in manifest.origin]
    return "\n".join([*lines, f"Terms: {manifest.terms_text}"])


def check_gpu() -> str:
    device = open_device()
    try_tensorrt(device)
    return f"{device.platform}, on a CUDA {device.driver_version} driver. It built and ran a tiny engine"


def check_cache() -> str:
    folder, remedy = cache_folder(), "Set FOVEANET_CACHE to another folder, or each start may build the engines anew."
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise FoveaNetError(f"{folder} cannot be written ({error.strerror}). {remedy}") from None
    if (free := shutil.disk_usage(folder).free) < ROOM_FOR_ENGINES:
        raise FoveaNetError(f"{folder} has only {free // MIB} MiB free. {remedy}")
    return f"{folder}, with {free / 1024 / MIB:.0f} GiB free"


def check_ros() -> str:
    if not find_spec("rclpy"):
        raise FoveaNetError("rclpy is missing, so only offline commands work. Source ROS 2, or use scripts/env.")
    if not find_spec("foveanet_ros.msg"):
        raise FoveaNetError("The messages are not built. Run `colcon build`, and source install/setup.bash.")
    return f"rclpy and this package's messages, in domain {os.environ.get('ROS_DOMAIN_ID', 0)}"


def check_fast_dds() -> str:
    shipped = resource("config") / "fastdds_large_frames.xml"
    if (profile := dds.own_profile(os.environ)) is None:
        raise FoveaNetError(
            "Fast DDS has no profile here, so large frames get lost. The launch files set one for the node, but the "
            f"camera driver needs it too:\nexport {dds.profile_variables(os.environ)[0]}={shlex.quote(str(shipped))}"
        )
    if (size := _shared_memory_segment(profile)) < SEGMENT:
        raise FoveaNetError(
            f"The default participant of {profile} has no shared-memory transport with a segment_size of "
            f"{SEGMENT // MIB} MiB, so large frames may get lost. Copy that transport from {shipped}."
        )
    if (free := shutil.disk_usage(SHARED_MEMORY).free) < 4 * size:
        raise FoveaNetError(
            f"{SHARED_MEMORY} has {free // MIB} MiB free, and each process takes {size // MIB}. "
            "Start containers with --ipc=host, and remove stale segments with `fastdds shm clean`."
        )
    return f"Fast DDS with {size // MIB} MiB of shared memory a process, from {profile}"


def check_cyclone() -> str:
    if (limit := int(RECEIVE_BUFFER_LIMIT.read_text())) < SEGMENT:
        raise FoveaNetError(
            f"The kernel limits receive buffers to {limit // 1024} KiB, so Cyclone DDS loses large frames:\n"
            f"sudo sysctl -w net.core.rmem_max={SEGMENT}"
        )
    sources = os.environ.get("CYCLONEDDS_URI", "").split(",")  # Each is a file, or XML itself.
    texts = (
        s if "<" in s else Path(s.strip().removeprefix("file://")).read_text("utf-8", "replace") for s in sources if s
    )
    if not any("SocketReceiveBufferSize" in text for text in texts):
        raise FoveaNetError(
            "Cyclone DDS asks for a receive buffer of only 1 MiB, so large frames get lost. Add this file to "
            f"CYCLONEDDS_URI, after a comma if it is set:\n{resource('config') / 'cyclonedds_large_frames.xml'}"
        )
    return f"Cyclone DDS sets its receive buffer, and the kernel allows {limit // MIB} MiB"


def check_allocator() -> str:
    if missing := [f"{name}={value}" for name, value in dds.MALLOC.items() if name not in os.environ]:
        raise FoveaNetError(
            "Each large frame is paged in anew, which adds latency. The launch files set this for the node, but the "
            f"camera driver needs it too:\nexport {' '.join(missing)}"
        )
    return "keeps the memory of large frames"


def _shared_memory_segment(profile: Path) -> int:
    """In bytes, or 0 if the default participant adds no such transport."""
    try:
        root = ElementTree.parse(profile)
        used = root.iterfind(".//{*}participant[@is_default_profile='true']//{*}userTransports/{*}transport_id")
        names = {(name.text or "").strip() for name in used}
        for transport in root.iterfind(".//{*}transport_descriptor"):
            name, kind = (transport.findtext(f"{{*}}{tag}", "").strip() for tag in ("transport_id", "type"))
            if name in names and kind == "SHM":
                return int(transport.findtext("{*}segment_size", "0"))
    except (OSError, ValueError, ElementTree.ParseError) as error:
        raise FoveaNetError(
            f"The profile {profile} cannot be read ({error}). Mend it, or unset its variable."
        ) from None
    return 0
