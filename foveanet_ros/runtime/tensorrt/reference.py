"""What a stage should give: the CPU runtime's answer in FP32, with near-ties falling either way."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from foveanet_ros.runtime.cpu_rewrites import constant, with_nodes
from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.quantise import quantise_convolutions
from foveanet_ros.runtime.simplify import simplify
from foveanet_ros.runtime.tensorrt.agreement import BOUNDS, agreement
from foveanet_ros.settings import Precision

CHOICES = "ArgMax", "ArgMin", "TopK"
NUDGE_SEEDS = range(2)


class Reference:
    def __init__(self, stage: Stage, precision: Precision) -> None:
        from foveanet_ros.runtime.cpu import CpuRuntime  # A node on a GPU never loads OpenVINO.

        self._stage = stage
        self._precision = precision
        self._cpu = CpuRuntime("fp32")
        self._compiled = self._cpu.compile(self._model()) if precision == "int8" else self._cpu.compile_stage(stage)

    def agreement(self, inputs: Sequence[NDArray[Any]], outputs: Sequence[NDArray[Any]]) -> list[float]:
        """For each output that the GPU made of these inputs."""
        bounds = BOUNDS[self._precision]
        expected = self._compiled(inputs).to_tuple()
        shares = [agreement(*pair, bounds.tolerance) for pair in zip(outputs, expected, strict=True)]
        if all(share >= bounds.least_agreement for share in shares):
            return shares
        runs = [compiled(inputs).to_tuple() for compiled in self._nudged]
        return [
            agreement(found, expected[index], bounds.tolerance, [run[index] for run in runs])
            for index, found in enumerate(outputs)
        ]

    @cached_property
    def _nudged(self) -> list[Any]:
        """Each nudge comes with its opposite, so one of the two turns any tie."""
        model, tie = self._model(), BOUNDS[self._precision].tie
        if not any(node.op_type in CHOICES for node in model.graph.node):
            return []
        return [self._cpu.compile(_nudge_choices(model, seed, size)) for seed in NUDGE_SEEDS for size in (tie, -tie)]

    def _model(self) -> onnx.ModelProto:
        """INT8's rounding is part of the graph, and far larger than a faulty kernel's error may be."""
        if self._precision == "int8":
            return _round_in_floats(quantise_convolutions(self._stage, unsigned=False))
        return simplify(self._stage.to_onnx(), half=False)


def _nudge_choices(model: onnx.ModelProto, seed: int, size: float) -> onnx.ModelProto:
    """Moves the candidates of each choice a little, at random."""
    model = onnx.shape_inference.infer_shapes(model)  # A copy.
    graph, rng = model.graph, np.random.default_rng(seed)
    types = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}
    nodes = []
    for node in graph.node:
        if node.op_type in CHOICES and types[node.input[0]].elem_type == onnx.TensorProto.FLOAT:
            candidates, name = node.input[0], f"{node.output[0]}.candidates"
            noise = size * rng.uniform(-1, 1, [dim.dim_value for dim in types[candidates].shape.dim])
            nodes += [
                _floats(f"{name}.factor", 1 + noise),
                _floats(f"{name}.offset", 1e-20 * noise),  # For ties at zero.
                helper.make_node("Mul", [candidates, f"{name}.factor"], [f"{name}.scaled"]),
                helper.make_node("Add", [f"{name}.scaled", f"{name}.offset"], [name]),
            ]
            node.input[0] = name
        nodes.append(node)
    return with_nodes(model, nodes)


def _round_in_floats(model: onnx.ModelProto) -> onnx.ModelProto:
    """A CPU's own INT8 kernels differ from one processor to the next, and some saturate."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = [_floats("int8.lowest", -128), _floats("int8.highest", 127)]
    for node in model.graph.node:
        name = node.output[0]
        if node.op_type == "QuantizeLinear":
            scale = numpy_helper.to_array(constants[node.input[1]])
            nodes += [
                _floats(f"{name}.step", scale.reshape(-1, 1, 1, 1) if scale.ndim else scale),
                helper.make_node("Div", [node.input[0], f"{name}.step"], [f"{name}.steps"]),
                helper.make_node("Round", [f"{name}.steps"], [f"{name}.whole"]),
                helper.make_node("Clip", [f"{name}.whole", "int8.lowest", "int8.highest"], [name]),
            ]
        elif node.op_type == "DequantizeLinear":
            nodes.append(helper.make_node("Mul", [node.input[0], f"{node.input[0]}.step"], [name]))
        else:
            nodes.append(node)
    return with_nodes(model, nodes)


def _floats(name: str, values: object) -> NodeProto:
    return constant(name, np.asarray(values, np.float32))
