"""Explicit INT8 quantisation of a network, from the ranges that `foveanet export` measured."""

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from foveanet_ros.runtime.graph import Graph, Stage
from foveanet_ros.runtime.simplify import simplify


def quantise(stage: Stage, unsigned: bool) -> onnx.ModelProto:
    """With `unsigned`, what is never negative gets all eight bits. TensorRT takes only signed numbers."""
    model, ranges = simplify(stage.to_onnx(), half=False), Graph(stage.path).input_ranges
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    inputs = {node.input[0]: ranges[node.name] for node in graph.node if node.name in ranges}

    def rounded(name: str, scale: object, zero: object) -> list[NodeProto]:
        constants[f"{name}.scale"], constants[f"{name}.zero"] = np.asarray(scale, np.float32), np.asarray(zero)
        grid = [f"{name}.scale", f"{name}.zero"]
        return [
            helper.make_node("QuantizeLinear", [name, *grid], [f"{name}.int8"], axis=0),
            helper.make_node("DequantizeLinear", [f"{name}.int8", *grid], [f"{name}.rounded"], axis=0),
        ]

    nodes: list[NodeProto] = []
    done: set[str] = set()
    for node in graph.node:
        # A shortcut reads the rounded tensor too, so that its sum fuses into a convolution.
        for slot, name in enumerate(node.input):
            if name in inputs and name not in done:
                low, high = inputs[name]
                zero = np.uint8(0) if unsigned and low >= 0 else np.int8(0)
                nodes += rounded(name, max(high, -low, 1e-6) / np.iinfo(zero.dtype).max, zero)
                done.add(name)
            elif node.name in ranges and slot == 1:
                scale = np.abs(constants[name]).max((1, 2, 3)).clip(1e-9) / 127
                nodes += rounded(name, scale, np.zeros(len(scale), np.int8))
                done.add(name)
            node.input[slot] = f"{name}.rounded" if name in done else name
        nodes.append(node)
    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    quantised = helper.make_graph(nodes, graph.name, graph.input, graph.output, initializers)
    return helper.make_model(quantised, opset_imports=model.opset_import, ir_version=model.ir_version)
