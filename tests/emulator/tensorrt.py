"""`tensorrt`, with the names that python/src/infer/pyCore.cpp has in the emulated version, and no others.

As there, a call that fails logs its reason and returns None or False.
"""

import math
import os
import pickle
import signal
import time
from enum import IntEnum
from types import SimpleNamespace

import emulated_kernels as kernels
import numpy as np
import onnx
from emulated_gpu import GPU, ILLEGAL_ADDRESS, CudaFailure, atomic, setting, violation

__version__ = setting("tensorrt")
_MAJOR = int(__version__.split(".")[0])
_NULL_POINTER = "pybind11::init(): factory function returned nullptr"

float32, float16, int32 = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.INT32
MemoryPoolType = IntEnum("MemoryPoolType", {"WORKSPACE": 0})
TacticSource = IntEnum("TacticSource", {"EDGE_MASK_CONVOLUTIONS": 3})
BuilderFlag = IntEnum(
    "BuilderFlag", ["TF32", *(["FP16", "INT8", "PREFER_PRECISION_CONSTRAINTS"] if _MAJOR < 11 else [])]
)
NetworkDefinitionCreationFlag = IntEnum(
    "NetworkDefinitionCreationFlag",
    {8: {"EXPLICIT_BATCH": 0}, 10: {"EXPLICIT_BATCH": 0, "STRONGLY_TYPED": 1}, 11: {"STRONGLY_TYPED": 0}}[_MAJOR],
)
if _MAJOR >= 10:
    ExecutionContextAllocationStrategy = IntEnum("ExecutionContextAllocationStrategy", {"STATIC": 0, "USER_MANAGED": 2})


class ILogger:
    Severity = IntEnum("Severity", ["INTERNAL_ERROR", "ERROR", "WARNING", "INFO", "VERBOSE"], start=0)


def _fail(logger, text, outcome=None):
    logger.log(ILogger.Severity.ERROR, text)
    return outcome


def _start_cuda(logger):
    if not setting("devices") or setting("tensorrt_cuda") // 1000 > setting("driver") // 1000:
        _fail(logger, "CUDA initialization failure with error: 35")
        raise TypeError(_NULL_POINTER)


def _hardware():
    return repr([setting(name) for name in ("multiprocessors", "l2_cache", "bus_width")]).encode()


class _TimingCache:
    """A line that names the device, and a line for each build that has used it."""

    def __init__(self, serialised):
        self.serialised = serialised or _hardware()

    def serialize(self):
        return memoryview(self.serialised)


class _Config:
    __slots__ = "builder_optimization_level", "flags", "logger", "timings"

    def __init__(self, logger):
        self.logger, self.flags, self.timings = logger, {BuilderFlag.TF32}, None

    def set_flag(self, flag):
        self.flags.add(flag)

    def clear_flag(self, flag):
        self.flags.discard(flag)

    def set_tactic_sources(self, tactic_sources):
        return True

    def set_memory_pool_limit(self, pool, pool_size):
        assert pool is MemoryPoolType.WORKSPACE

    def create_timing_cache(self, serialized_timing_cache):
        return _TimingCache(serialized_timing_cache)

    def set_timing_cache(self, cache, ignore_mismatch):
        if not ignore_mismatch and cache.serialised.split(b"\n")[0] != _hardware():
            return _fail(self.logger, "Timing cache header mismatch", False)
        self.timings = cache
        return True

    def get_timing_cache(self):
        return self.timings


class _Network:
    def __init__(self, flags):
        self.flags, self.model, self.layers = flags, None, []

    @property
    def num_layers(self):
        return len(self.layers)

    def get_layer(self, index):
        return self.layers[index]


class OnnxParser:
    def __init__(self, network, logger):
        self.network, self.logger, self.errors = network, logger, []

    @property
    def num_errors(self):
        return len(self.errors)

    def get_error(self, index):
        return self.errors[index]

    def parse(self, model):
        model = onnx.load_from_string(model)
        if _MAJOR == 8 and not self.network.flags & 1:
            self.errors.append("This version of the ONNX parser only supports networks with an explicit batch")
        if _MAJOR == 8 and any(tensor.data_type == onnx.TensorProto.INT64 for tensor in model.graph.initializer):
            self.logger.log(ILogger.Severity.WARNING, "INT64 weights are cast down to INT32")
        self.network.model = model
        output = SimpleNamespace(dtype=float16 if kernels.precision_of(model) == "fp16" else float32)
        for node in model.graph.node:
            kind = SimpleNamespace(name="CONVOLUTION" if node.op_type == "Conv" else "IDENTITY")
            self.network.layers.append(SimpleNamespace(type=kind, get_output=lambda index: output))
        return not self.errors


class Builder:
    def __init__(self, logger):
        _start_cuda(logger)
        self.logger = logger

    def create_builder_config(self):
        return _Config(self.logger)

    def create_network(self, flags=0):
        return _Network(flags)

    def build_serialized_network(self, network, config):
        precision, flags = kernels.precision_of(network.model), {flag.name for flag in config.flags}
        if _MAJOR >= 10 and network.flags >> NetworkDefinitionCreationFlag.STRONGLY_TYPED & 1:
            if flags - {"TF32"}:
                return _fail(self.logger, "A strongly typed network takes no precision flags")
        elif precision != "fp32" and precision.upper() not in flags:
            return _fail(self.logger, f"{precision} precision has been set for a layer, but it is not configured")
        outputs = {output.name for output in network.model.graph.output}
        faults = {
            fault["kind"]: fault["output"]
            for fault in setting("faults")
            if fault["output"] in outputs and precision in fault.get("precisions", [precision])
        }
        if "unbuildable" in faults:
            return _fail(self.logger, "Could not find any implementation for a node")
        if config.timings:
            config.timings.serialised += b"\nbuild"
        return memoryview(pickle.dumps((__version__, network.model.SerializeToString(), faults)))


class Runtime:
    def __init__(self, logger):
        _start_cuda(logger)
        self.logger = logger

    @atomic
    def deserialize_cuda_engine(self, serialized_engine):
        try:
            version, model, faults = pickle.loads(serialized_engine)
        except pickle.UnpicklingError:
            version = None
        if version != __version__ or "unloadable" in faults:
            return _fail(self.logger, "IRuntime::deserializeCudaEngine: Serialization assertion failed")
        try:
            GPU.enter_unsafe("Loading an engine")
            if error := setting("load_error"):
                GPU.fatal_error = error if error == ILLEGAL_ADDRESS else None
                raise CudaFailure(error)
        except CudaFailure as failure:
            return _fail(self.logger, f"Error Code 1: Cuda Runtime ({failure})")
        return (_Engine8 if _MAJOR == 8 else _Engine10)(self, model, faults)


def _spec(value):
    kind = value.type.tensor_type
    return [dim.dim_value for dim in kind.shape.dim], onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)


class _Engine:
    def __init__(self, runtime, model, faults):
        graph = onnx.load_from_string(model).graph
        self.logger, self.model, self.faults = runtime.logger, model, faults
        self.inputs = {value.name: _spec(value) for value in graph.input}
        self.outputs = {value.name: _spec(value) for value in graph.output}
        self.scratch_bytes = 256 * (len(graph.node) - 1)
        GPU.created("engine")

    @atomic
    def __del__(self):
        GPU.destroyed("engine")

    @atomic
    def _context(self, kind):
        try:
            GPU.enter_unsafe("Making an execution context")
        except CudaFailure as failure:
            return _fail(self.logger, f"Error Code 1: Cuda Runtime ({failure})")
        return kind(self)


class _Engine8(_Engine):
    @property
    def device_memory_size(self):
        return self.scratch_bytes

    def create_execution_context_without_device_memory(self):
        return self._context(_Context8)


class _Engine10(_Engine):
    @property
    def device_memory_size_v2(self):
        return self.scratch_bytes

    def create_execution_context(self, strategy):
        assert strategy is ExecutionContextAllocationStrategy.USER_MANAGED
        return self._context(_Context10)


class _Context:
    def __init__(self, engine):
        self.engine, self.addresses, self.scratch = engine, {}, None
        self.state = SimpleNamespace(has_run=False, is_destroyed=False, last_moment=None, previous=None)
        GPU.created("context")

    @atomic
    def __del__(self):
        self.state.is_destroyed = True
        GPU.destroyed("context")
        if self.state.last_moment and not GPU.fatal_error and not GPU.host_clock.has_seen(*self.state.last_moment):
            raise violation("An execution context is destroyed while it runs")

    def set_tensor_address(self, name, memory):
        if name not in self.engine.inputs | self.engine.outputs or memory % 256:
            return _fail(self.engine.logger, f"Invalid tensor name or address: {name}", False)
        self.addresses[name] = memory
        return True

    @atomic
    def execute_async_v3(self, stream_handle):
        engine, stream = self.engine, GPU.stream(stream_handle)
        if self.scratch is None or self.addresses.keys() != (engine.inputs | engine.outputs).keys():
            return _fail(engine.logger, "Not all addresses and no device memory are set", False)
        try:
            if not self.state.has_run:
                GPU.enter_unsafe("An execution context's first run")
            GPU.enqueue(stream, _Launch(self))
        except CudaFailure as failure:
            return _fail(engine.logger, f"Error Code 1: Cuda Runtime ({failure})", False)
        self.state.has_run = True
        return True


class _Context8(_Context):
    device_memory = property(fset=lambda self, memory: setattr(self, "scratch", memory))


class _Context10(_Context):
    def set_device_memory(self, memory, size):
        if size >= self.engine.scratch_bytes:
            self.scratch = memory


class _Launch:
    """Like a captured kernel, it holds addresses and keeps nothing alive."""

    def __init__(self, context):
        engine = context.engine
        self.model, self.faults, self.scratch_bytes = engine.model, engine.faults, engine.scratch_bytes
        self.inputs, self.outputs = engine.inputs, engine.outputs
        self.addresses, self.scratch, self.state = dict(context.addresses), context.scratch, context.state

    def __call__(self, timeline):
        who = f"The engine for {', '.join(self.outputs)}"
        if self.state.is_destroyed:
            raise violation(f"{who} runs after its execution context was destroyed")
        self.state.last_moment = timeline, timeline.clock[timeline]

        def tensor(name, shape, dtype, writes):
            size = math.prod(shape) * dtype.itemsize
            return GPU.access(self.addresses[name], size, timeline, who, writes).view(dtype).reshape(shape)

        GPU.access(self.scratch, self.scratch_bytes, timeline, f"{who}, in its scratch memory,", writes=True)
        inputs = [tensor(name, *spec, writes=False) for name, spec in self.inputs.items()]
        outputs = {name: tensor(name, *spec, writes=True) for name, spec in self.outputs.items()}
        kernel, start = kernels.compiled(self.model, setting("rounding")), time.perf_counter()
        for target, values in zip(outputs.values(), kernel(inputs).to_tuple(), strict=True):
            target[:] = values
        timeline.seconds += time.perf_counter() - start
        for kind, name in self.faults.items():
            self._misbehave(kind, outputs[name])

    def _misbehave(self, kind, output):
        if kind == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        elif kind == "illegal address":
            GPU.fatal_error = ILLEGAL_ADDRESS
        elif kind == "stale":
            previous, self.state.previous = self.state.previous, output.copy()
            output[:] = np.zeros_like(output) if previous is None else previous
        else:
            kernels.WRONG_NUMBERS[kind](output)
