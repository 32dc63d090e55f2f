"""What an emulated engine computes: the graph that TensorRT was given, on OpenVINO, and perhaps a fault.

A fault is {"kind": ..., "output": the name of an engine's output, "precisions": [...]}. Besides `WRONG_NUMBERS`, the
kinds are "stale" (the previous run's output), "illegal address", "segfault", "unbuildable" and "unloadable".
"""

import functools

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def _swap_channels(values):
    values[:, [0, 1]] = values[:, [1, 0]]


def _shift(values):
    values[:] = np.roll(values, 1, -1)


def _overflow(values):
    values.flat[values.size // 2] = np.inf


WRONG_NUMBERS = {"swap": _swap_channels, "shift": _shift, "overflow": _overflow}


def precision_of(model):
    if any(node.op_type == "QuantizeLinear" for node in model.graph.node):
        return "int8"
    casts = [node.attribute[0].i for node in model.graph.node if node.op_type == "Cast"]
    return "fp16" if TensorProto.FLOAT16 in casts else "fp32"


@functools.lru_cache(maxsize=64)
def compiled(serialised, rounding):
    from foveanet_ros.runtime.cpu import openvino

    model = onnx.load_from_string(serialised)
    if rounding and precision_of(model) != "fp32":
        serialised = _rounded(model).SerializeToString()
    core = openvino.Core()
    options = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False, "INFERENCE_NUM_THREADS": 1}
    return core.compile_model(core.read_model(serialised), "CPU", options)


def _rounded(model):
    """OpenVINO computes an FP16 graph in FP32 and drops its casts. Veltkamp's split keeps 11 bits all the same."""
    graph = model.graph
    kind = TensorProto.FLOAT16 if precision_of(model) == "fp16" else TensorProto.FLOAT
    graph.initializer.append(numpy_helper.from_array(np.float32(2**13 + 1), "splitter"))
    nodes = []
    for node in graph.node:
        nodes.append(node)
        if node.op_type in ("Conv", "ConvTranspose", "MatMul", "PRelu"):
            name = node.output[0]
            node.output[0] = f"{name}.exact"
            nodes += [
                helper.make_node("Cast", [f"{name}.exact"], [f"{name}.wide"], to=TensorProto.FLOAT),
                helper.make_node("Mul", [f"{name}.wide", "splitter"], [f"{name}.large"]),
                helper.make_node("Sub", [f"{name}.large", f"{name}.wide"], [f"{name}.rest"]),
                helper.make_node("Sub", [f"{name}.large", f"{name}.rest"], [f"{name}.short"]),
                helper.make_node("Cast", [f"{name}.short"], [name], to=kind),
            ]
    rounded = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    return helper.make_model(rounded, opset_imports=model.opset_import, ir_version=model.ir_version)
