"""Builds the messages of other packages that the node uses where it finds them, for a ROS 2 that lacks them."""

import ctypes
import os
import shutil
import subprocess
import sys
import zlib
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).resolve().parents[2]
HEADER = "std_msgs/Header header"
FIELDS = {
    "bond/msg/Status": (
        f"{HEADER}, string id, string instance_id, bool active, float32 heartbeat_timeout, float32 heartbeat_period"
    ),
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": (
        f"{HEADER}, int32 width, int32 height, string encoding, uint64 pts, uint8 flags, "
        "bool is_bigendian, uint8[] data"
    ),
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format"
    ),
}


def install(type_name, patch):
    """Makes it importable here, and in the nodes that start while `patch` lasts."""
    package, _, name = type_name.split("/")
    folder = ROOT / "build/test-messages" / f"{package}-{zlib.crc32((sys.prefix + FIELDS[type_name]).encode()):x}"
    found = find_spec(package)
    if found and not str(found.origin).startswith(str(folder)):
        return
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "built").exists():
            _build(folder, package, name, FIELDS[type_name])
            (folder / "built").touch()
    libraries = folder / "install/lib"
    modules = next(folder.glob(f"install/**/*-packages/{package}")).parent
    patch.syspath_prepend(modules)
    patch.setenv("PYTHONPATH", str(modules), prepend=os.pathsep)
    patch.setenv("LD_LIBRARY_PATH", str(libraries), prepend=os.pathsep)
    for library in libraries.glob("*.so"):  # This process read its library path when it started.
        ctypes.CDLL(str(library))


def _build(folder, package, name, fields):
    (folder / "msg").mkdir(exist_ok=True)
    (folder / f"msg/{name}.msg").write_text(fields.replace(", ", "\n") + "\n")
    for file in ("CMakeLists.txt", "package.xml.in"):
        shutil.copy(ROOT / "msg/upstream" / file, folder)
    options = {
        "PACKAGE": package,
        "CMAKE_INSTALL_PREFIX": folder / "install",
        "CMAKE_INSTALL_RPATH": folder / "install/lib",
        "Python3_EXECUTABLE": sys.executable,
    }
    configure = [
        "cmake",
        "--fresh",
        "-B",
        "build",
        "-G",
        "Ninja",
        *(f"-D{key}={value}" for key, value in options.items()),
    ]
    for command in (configure, ["cmake", "--build", "build", "--target", "install"]):
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
