"""Builds and runs one tiny engine, to show that this computer's TensorRT works at all."""

import numpy as np
import onnx

from foveanet_ros.errors import BackendError
from foveanet_ros.runtime.graph import TensorSpec
from foveanet_ros.runtime.simplify import simplify
from foveanet_ros.runtime.tensorrt.build import BuildOptions, build_engine
from foveanet_ros.runtime.tensorrt.children import ChildProcesses
from foveanet_ros.runtime.tensorrt.device import Device, open_device
from foveanet_ros.runtime.tensorrt.engine import BoundEngine, Engine

_SPEC = TensorSpec((1, 2, 4, 4), "float32")
_SUM_AND_DIFFERENCE = """
<ir_version: 8, opset_import: ["" : 17]>
trial (float[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y) <float[2, 2, 1, 1] kernel = {1, 1, 1, -1}> { y = Conv (x, kernel) }
"""


def try_tensorrt(device: Device) -> None:
    try:
        ChildProcesses(device.available_bytes).call(_build_and_run)
    except BackendError as error:
        raise BackendError(f"A tiny engine failed on {device.platform}: {error}") from None


def _build_and_run() -> None:
    device = open_device()
    model = simplify(onnx.parser.parse_model(_SUM_AND_DIFFERENCE), half=True)
    built = build_engine(device.library, model, BuildOptions("fp16", level=0))
    with device.context.setup():
        engine = Engine(device, "the engine", built.engine)
        ports = {"x": device.buffer(_SPEC.nbytes), "y": device.buffer(_SPEC.nbytes)}
        bound = BoundEngine(device, engine, ports, device.buffer(engine.scratch_bytes))
        x, y = device.pinned_zeros(_SPEC), device.pinned_zeros(_SPEC)
        stream = device.stream()
        stream.upload(x, ports["x"])
        bound.enqueue(stream)  # The first run allocates, which a capture must not.
        stream.record(device.event()).wait()
        graph = stream.capture(lambda: bound.enqueue(stream))
        x[:] = np.arange(x.size).reshape(x.shape)
        stream.upload(x, ports["x"])
        stream.launch(graph)
        stream.download(ports["y"], y)
        stream.record(device.event()).wait()
    first, second = x[0]
    if not np.allclose(y[0], [first + second, first - second], atol=0.1):
        raise BackendError("It gave wrong numbers. Install another TensorRT version, or another driver.")
