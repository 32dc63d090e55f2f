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

from foveanet_ros.errors import FoveaNetError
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
    try:
        if node.parameters.settings.autostart:
            for transition in (node.trigger_configure, node.trigger_activate):
                if not signals and transition() != SUCCESS:
                    return 1
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not signals:
            executor.spin_once()
    finally:
        node.release()
        node.destroy_node()
        rclpy.shutdown()
    if any(isinstance(thread, CameraThread | VideoThread) for thread in threading.enumerate()):
        os._exit(0)  # Python cannot interrupt native code, and ending in the usual way under it may crash.
    return 0


if __name__ == "__main__":
    sys.exit(main())
