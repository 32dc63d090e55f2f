"""`foveanet_node`."""

import gc
import os
import signal
import sys
import threading

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.signals import SignalHandlerOptions

from foveanet_ros.errors import DeviceLostError, FoveaNetError
from foveanet_ros.node.node import SUCCESS, FoveaNetNode
from foveanet_ros.node.video import VideoThread
from foveanet_ros.node.worker import CameraThread
from foveanet_ros.runtime import heap


def main() -> int:
    heap.share_between_threads()
    gc.freeze()  # What is imported stays, so no collection need pause a camera to look through it.
    # rclpy's own handlers would shut the context down under the cameras' threads.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = FoveaNetNode()
    except (FoveaNetError, RuntimeError) as error:  # rclpy raises the second for a malformed parameter file.
        get_logger("foveanet").error(str(error))
        return 1
    status = 0
    try:
        if node.parameters.settings.autostart:
            for transition in (node.trigger_configure, node.trigger_activate):
                if not signals and transition() != SUCCESS:
                    return 1
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not signals:
            executor.spin_once()
    except DeviceLostError as error:
        node.get_logger().fatal(f"{error} The node exits, so that its supervisor can restart it.")
        status = 1
    finally:
        node.release()
        node.destroy_node()
        rclpy.shutdown()
    if status or any(isinstance(thread, CameraThread | VideoThread) for thread in threading.enumerate()):
        os._exit(status)  # Ending in the usual way may crash under native code that still runs, or on a failed GPU.
    return 0


if __name__ == "__main__":
    sys.exit(main())
