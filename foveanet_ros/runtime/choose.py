"""Picks the runtime that the settings ask for."""

import logging

from foveanet_ros.errors import BackendError
from foveanet_ros.manifest import Manifest
from foveanet_ros.runtime.plan import Runtime
from foveanet_ros.runtime.processor import processor
from foveanet_ros.settings import Settings

log = logging.getLogger(__name__)


def open_runtime(settings: Settings, manifest: Manifest) -> Runtime:
    chosen = None if settings.precision == "auto" else settings.precision
    if settings.backend != "cpu":
        from foveanet_ros.runtime.tensorrt.device import open_device
        from foveanet_ros.runtime.tensorrt.runtime import TensorRTRuntime

        try:
            return TensorRTRuntime(open_device(), chosen or "fp16")
        except BackendError as error:
            if settings.backend == "tensorrt":
                raise
            log.warning("RUNNING ON THE CPU, which is too slow for driving. %s", error)
    from foveanet_ros.runtime.cpu import CpuRuntime

    suits_int8 = manifest.calibrated and processor().has_fast_int8
    return CpuRuntime(chosen or ("int8" if suits_int8 else "fp16"))
