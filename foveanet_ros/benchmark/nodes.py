"""Times a node over ROS 2. It has a process of its own, and so has each camera."""

import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import closing, suppress
from importlib import import_module
from multiprocessing.synchronize import Barrier

import yaml

from foveanet_ros.benchmark.camera_messages import camera_messages
from foveanet_ros.benchmark.meters import WARM_UP, Usage, during, percentiles
from foveanet_ros.benchmark.order import Case, Order, Row
from foveanet_ros.benchmark.stopwatch import PATIENCE, TimedCamera
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.ros.messages import make

FRAME_RATE = 30.0

_all_ready: Barrier


def foveanet(order: Order, case: Case) -> Row:
    import_module("foveanet_ros.msg")  # Without its built messages the node counts as not installed.
    cameras = _names(order.cameras or 1)
    parameters = order.settings_for(case).model_dump(mode="json", exclude_none=True) | {"cameras": cameras}
    file = order.folder / "parameters.yaml"
    file.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}, allow_unicode=True), encoding="utf-8")
    command = ["foveanet_ros.node.main", "--ros-args", "--log-level", "error", "--params-file", str(file)]
    return _time_node(order, case, command, cameras)


def relay(order: Order, case: Case) -> Row:
    return _time_node(order, case, ["foveanet_ros.benchmark.stopwatch", *_names(1)], _names(1))


def _names(cameras: int) -> list[str]:
    """This run's own, in case something else on this computer has drawn the same domain."""
    return [f"benchmark{os.getpid()}_{n}" for n in range(cameras)]


def _time_node(order: Order, case: Case, command: list[str], cameras: list[str]) -> Row:
    context = multiprocessing.get_context("spawn")
    started = context.Barrier(len(cameras) + 1)
    with context.Pool(len(cameras), _start_camera, (started, context.Barrier(len(cameras)))) as pool:
        started.wait(PATIENCE)  # So that the time to the first mask is the node's alone.
        launched = time.time()
        with subprocess.Popen([sys.executable, "-m", *command], cwd=order.folder) as node:
            try:
                feeds = pool.starmap_async(_feed, [(order, case, name, node.pid) for name in cameras], chunksize=1)
                while not feeds.ready():
                    feeds.wait(0.5)
                    if node.poll() is not None:
                        raise FoveaNetError(f"The node ended with status {node.returncode}; its message is above.")
                    if time.time() > launched + 3 * PATIENCE + 2 * order.seconds:  # A pool hides that a process died.
                        raise FoveaNetError("A camera's process was lost. Check the free memory.")
                first_masks, latencies, sent, usages = zip(*feeds.get(), strict=True)
            finally:
                node.terminate()  # So that DDS gives back its shared memory.
                with suppress(subprocess.TimeoutExpired):
                    node.wait(10)
                node.kill()
    answered = [seconds for camera in latencies for seconds in camera]
    if not answered:
        raise FoveaNetError("The node answered no frame in time. Choose a smaller size, or more --seconds.")
    return {
        **usages[0],
        **percentiles(answered),
        "frames": len(answered),
        "frames_per_second": sum(usage["frames_per_second"] for usage in usages),
        "dropped_percent": 100 * (1 - len(answered) / sum(sent)),
        "first_mask_seconds": min(first_masks) - launched,
    }


def _start_camera(started: Barrier, all_ready: Barrier) -> None:
    global _all_ready  # A barrier can reach a pool's process only as it starts.
    _all_ready = all_ready
    started.wait(PATIENCE)


def _feed(order: Order, case: Case, name: str, node_pid: int) -> tuple[float, list[float], int, Row]:
    """When the first mask came, each answered frame's latency, how many were sent, and the node's usage."""
    with closing(TimedCamera(name, camera_messages(order, case, make), refined=bool(case.refine))) as camera:
        camera.connect()
        first_mask = time.time()
        for message in during(WARM_UP * order.seconds, camera.messages):
            camera.exchange(message)
        _all_ready.wait(PATIENCE)
        camera.forget()
        usage = Usage(node_pid)
        if order.cameras:
            camera.run_freely(FRAME_RATE, order.seconds)
        else:
            for message in during(order.seconds, camera.messages):
                camera.exchange(message)
        return first_mask, camera.latencies, camera.sent, usage.read(order, len(camera.latencies))
