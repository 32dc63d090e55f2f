"""Picks the runtime that the settings ask for."""

import logging

from foveanet_ros.errors import BackendError
from foveanet_ros.runtime.plan import Runtime
from foveanet_ros.settings import Settings

log = logging.getLogger(__name__)


def open_runtime(settings: Settings) -> Runtime:
    if settings.backend != "cpu":
        from foveanet_ros.runtime.tensorrt.device import open_device
        from foveanet_ros.runtime.tensorrt.runtime import TensorRTRuntime

        try:
            return TensorRTRuntime(open_device(), settings.precision)
        except BackendError as error:
            if settings.backend == "tensorrt":
                raise
            log.warning("RUNNING ON THE CPU, which is too slow for driving. %s", error)
    from foveanet_ros.runtime.cpu import CpuRuntime

    return CpuRuntime(settings.precision)
