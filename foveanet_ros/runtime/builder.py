"""The child process that builds one engine: TensorRT 8.6 can neither report on a build nor cancel it.

It reads a pickled `Order` from standard input, and writes the engine and its timing cache to standard output.
"""

import os
import pickle
import sys
import threading
from importlib import import_module
from typing import Any, NamedTuple

import onnx

from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.quantise import quantise
from foveanet_ros.runtime.simplify import simplify
from foveanet_ros.settings import Precision

WORKSPACE_BYTES = 1 << 30
_ARITHMETIC = "CONVOLUTION", "DECONVOLUTION", "ACTIVATION", "PARAMETRIC_RELU", "ELEMENTWISE", "POOLING", "RESIZE"


class Order(NamedTuple):
    library: str
    stage: Stage
    precision: Precision
    level: int
    timings: bytes


def for_tensorrt(stage: Stage, precision: Precision) -> onnx.ModelProto:
    return quantise(stage, unsigned=False) if precision == "int8" else simplify(stage.to_onnx(), precision == "fp16")


def build(order: Order) -> tuple[bytes, bytes]:
    trt = import_module(order.library)
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    config, flags = builder.create_builder_config(), trt.NetworkDefinitionCreationFlag
    follows_types = hasattr(flags, "STRONGLY_TYPED")
    network = builder.create_network(1 << int(flags.STRONGLY_TYPED if follows_types else flags.EXPLICIT_BATCH))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(for_tensorrt(order.stage, order.precision).SerializeToString()):
        sys.exit("; ".join(str(parser.get_error(index)) for index in range(parser.num_errors)))
    if not follows_types:
        _configure_8_6(trt, network, config, order.precision)
    config.clear_flag(trt.BuilderFlag.TF32)  # It has FP16's digits, too few for distances.
    config.builder_optimization_level = order.level
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    timings = config.create_timing_cache(order.timings)
    config.set_timing_cache(timings, ignore_mismatch=False)
    if (engine := builder.build_serialized_network(network, config)) is None:
        sys.exit(1)
    return bytes(engine), bytes(config.get_timing_cache().serialize())


def _configure_8_6(trt: Any, network: Any, config: Any, precision: Precision) -> None:
    """Without cuDNN and cuBLAS, which cost memory, and without timing FP32 kernels that would never win."""
    config.set_tactic_sources(1 << int(trt.TacticSource.EDGE_MASK_CONVOLUTIONS))
    if precision == "int8":
        config.set_flag(trt.BuilderFlag.INT8)
        config.set_flag(trt.BuilderFlag.FP16)
    elif precision == "fp16":
        config.set_flag(trt.BuilderFlag.FP16)
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        for layer in map(network.get_layer, range(network.num_layers)):
            if layer.type.name in _ARITHMETIC and layer.get_output(0).dtype != trt.bool:
                layer.precision = trt.float16


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as reply:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # TensorRT prints there too.
        order = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        pickle.dump(build(order), reply)
