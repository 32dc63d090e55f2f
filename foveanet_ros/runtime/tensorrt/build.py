"""Builds one engine. This runs in a child process."""

from importlib import import_module
from typing import Any, NamedTuple

import onnx

from foveanet_ros.errors import BackendError
from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.quantise import quantise_convolutions
from foveanet_ros.runtime.simplify import simplify
from foveanet_ros.runtime.tensorrt.library import TensorRTLibrary
from foveanet_ros.settings import Precision

WORKSPACE_BYTES = 1 << 30
_ARITHMETIC = "CONVOLUTION", "DECONVOLUTION", "ACTIVATION", "PARAMETRIC_RELU", "ELEMENTWISE", "POOLING", "RESIZE"


class BuildError(BackendError):
    """TensorRT works, but it made no engine of this graph."""


class BuildOptions(NamedTuple):
    precision: Precision
    level: int
    timings: bytes = b""  # A timing cache.


class BuildOutput(NamedTuple):
    engine: bytes
    timings: bytes


def for_tensorrt(stage: Stage, precision: Precision) -> onnx.ModelProto:
    return (
        quantise_convolutions(stage, unsigned=False)
        if precision == "int8"
        else simplify(stage.to_onnx(), precision == "fp16")
    )


def build_stage(stage: Stage, options: BuildOptions) -> BuildOutput:
    library = TensorRTLibrary(import_module("tensorrt"))
    return build_engine(library, for_tensorrt(stage, options.precision), options)


def build_engine(library: TensorRTLibrary, model: onnx.ModelProto, options: BuildOptions) -> BuildOutput:
    trt = library.trt
    builder = library.start(trt.Builder)
    config, flags = builder.create_builder_config(), trt.NetworkDefinitionCreationFlag
    follows_types = hasattr(flags, "STRONGLY_TYPED")
    network = builder.create_network(1 << int(flags.STRONGLY_TYPED if follows_types else flags.EXPLICIT_BATCH))
    parser = trt.OnnxParser(network, library.logger)
    if not parser.parse(model.SerializeToString()):
        raise BuildError("; ".join(str(parser.get_error(index)) for index in range(parser.num_errors)))
    if not follows_types:
        _configure_8_6(trt, network, config, options.precision)
    config.clear_flag(trt.BuilderFlag.TF32)  # It has FP16's digits, too few for distances.
    config.builder_optimization_level = options.level
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    timings = config.create_timing_cache(options.timings)
    if timings is None or not config.set_timing_cache(timings, ignore_mismatch=False):
        timings = config.create_timing_cache(b"")  # It was another device's. This one takes its place on disk.
        config.set_timing_cache(timings, ignore_mismatch=False)
    if (engine := builder.build_serialized_network(network, config)) is None:
        raise BuildError(library.last_error())
    return BuildOutput(bytes(engine), bytes(config.get_timing_cache().serialize()))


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
            if layer.type.name in _ARITHMETIC and layer.get_output(0).dtype in (trt.float16, trt.float32):
                layer.precision = trt.float16
