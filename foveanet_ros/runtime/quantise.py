"""Explicit INT8 quantisation of a network, from the ranges that `foveanet export` measured."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from foveanet_ros.runtime.graph import Graph, Stage
from foveanet_ros.runtime.simplify import simplify


def quantise_convolutions(stage: Stage, unsigned: bool) -> onnx.ModelProto:
    """With `unsigned`, what is never negative gets all eight bits. TensorRT takes only signed numbers."""
    draft, ranges = _Draft(stage), Graph(stage.path).input_ranges
    inputs = {node.input[0]: ranges[node.name] for node in draft.old_nodes if node.name in ranges}
    # Rounding before a MaxPool changes no result, and lets the pool work on bytes.
    pools = [node for node in draft.old_nodes if node.op_type == "MaxPool" and node.output[0] in inputs]
    inputs |= {pool.input[0]: inputs[pool.output[0]] for pool in pools if pool.input[0] not in inputs}
    rounded: dict[str, str] = {}
    for node in draft.old_nodes:
        # A shortcut reads the rounded tensor too, so that its sum fuses into a convolution.
        for slot, name in enumerate(node.input):
            if name in inputs and name not in rounded:
                low, high = inputs[name]
                zero = np.uint8(0) if unsigned and low >= 0 else np.int8(0)
                rounded[name] = draft.round(name, max(high, -low, 1e-6) / np.iinfo(zero.dtype).max, zero)
            elif node.name in ranges and slot == 1 and name not in rounded:
                step = np.abs(draft.constants[name]).max((1, 2, 3), keepdims=True).clip(1e-9) / 127
                draft.constants[name] = round_keeping_sums(draft.constants[name] / step) * step
                rounded[name] = draft.round(name, step.ravel(), np.zeros(len(step), np.int8))
            node.input[slot] = rounded.get(name, name)
        draft.nodes.append(node)
    return draft.finish()


def quantise_linear_layers(stage: Stage) -> onnx.ModelProto:
    """A few of a transformer's channels dwarf the others. The weights take over half of that."""
    draft, ranges = _Draft(stage), Graph(stage.path).channel_ranges
    for node in draft.old_nodes:
        if node.name in ranges:
            (source, kernel), name = node.input, node.output[0]
            sizes, weights = np.array(ranges[node.name], np.float32).clip(1e-6), draft.constants.pop(kernel)
            moved = np.sqrt(sizes / np.abs(weights).max(1).clip(1e-6))
            draft.constants |= {f"{name}.evening": 1 / moved, f"{name}.weights": weights * moved[:, None]}
            draft.nodes.append(helper.make_node("Mul", [source, f"{name}.evening"], [f"{name}.even"]))
            step = np.abs(draft.constants[f"{name}.weights"]).max(0).clip(1e-9) / 127
            node.input[0] = draft.round(f"{name}.even", (sizes / moved).max() / 127, np.uint8(128))
            node.input[1] = draft.round(f"{name}.weights", step, np.zeros(len(step), np.int8), axis=1)
        draft.nodes.append(node)
    return draft.finish()


def round_keeping_sums(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Neighbouring pixels are alike, so a kernel's rounding errors add up unless they cancel.

    The weights that are nearest to a tie go the other way. A 1x1 filter keeps its sum over the channels.
    """
    taps = weights[0, 0].size
    groups = weights.reshape(-1, taps if taps > 1 else weights.shape[1])
    whole = groups.round()
    lost = (groups - whole).sum(1, keepdims=True).round()
    rank = ((whole - groups) * np.sign(lost)).argsort(1).argsort(1)
    return np.asarray(whole + np.sign(lost) * (rank < np.abs(lost)), np.float32).clip(-127, 127).reshape(weights.shape)


class _Draft:
    """A stage's graph, while its `nodes` are written anew."""

    def __init__(self, stage: Stage) -> None:
        self._model = simplify(stage.to_onnx(), half=False)
        self.old_nodes = self._model.graph.node
        self.nodes: list[NodeProto] = []
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in self._model.graph.initializer}

    def round(self, name: str, step: Any, zero: Any, axis: int = 0) -> str:
        """The name of a rounded copy."""
        grid = {f"{name}.scale": np.asarray(step, np.float32), f"{name}.zero": np.asarray(zero)}
        self.constants |= grid
        self.nodes += [
            helper.make_node("QuantizeLinear", [name, *grid], [f"{name}.int8"], axis=axis),
            helper.make_node("DequantizeLinear", [f"{name}.int8", *grid], [f"{name}.rounded"], axis=axis),
        ]
        return f"{name}.rounded"

    def finish(self) -> onnx.ModelProto:
        model, graph = self._model, self._model.graph
        initializers = [numpy_helper.from_array(value, name) for name, value in self.constants.items()]
        quantised = helper.make_graph(self.nodes, graph.name, graph.input, graph.output, initializers)
        return helper.make_model(quantised, opset_imports=model.opset_import, ir_version=model.ir_version)
