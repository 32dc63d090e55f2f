"""Rewrites a stage's graph into the plain form that every TensorRT from 8.6 on takes and fuses best."""

from collections import Counter
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

Constants = dict[str, NDArray[Any]]
_KEEPS_DATA_AT_SAME_SHAPE = ("Identity", "Resize", "Pad", "Slice", "Reshape", "Expand")


def simplify(model: onnx.ModelProto, half: bool) -> onnx.ModelProto:
    """With `half`, the graph computes in FP16 between FP32 inputs and outputs: TensorRT 11 has no flag for that."""
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = _fold_prelus(_fold_batch_norms(_fold_constants(model, constants), constants), constants)
    if half:
        nodes = _to_half(graph, nodes, constants)
    used, live = {value.name for value in graph.output}, []
    for node in reversed(nodes):
        if used.intersection(node.output):
            used.update(node.input)
            live.append(node)
    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items() if name in used]
    plain = helper.make_graph(live[::-1], graph.name, graph.input, graph.output, initializers)
    return helper.make_model(plain, opset_imports=model.opset_import, ir_version=model.ir_version)


def _fold_constants(model: onnx.ModelProto, constants: Constants) -> list[NodeProto]:
    """Evaluates all that depends on sizes and weights alone, and drops steps that change nothing at these sizes."""
    opset = model.opset_import[0].version
    types = {value.name: value.type for value in model.graph.input}
    outputs, alias, nodes = {value.name for value in model.graph.output}, dict[str, str](), []
    for node in model.graph.node:
        node.input[:] = [alias.get(name, name) for name in node.input]
        known = {name: constants[name] for name in node.input if name in constants}
        if all(name in known for name in node.input if name):
            values = ReferenceEvaluator(node, opsets={"": opset}).run(None, known)
            constants |= {name: np.asarray(value) for name, value in zip(node.output, values, strict=True)}
        elif node.op_type == "Shape":
            constants[node.output[0]] = np.array(_shape(types[node.input[0]]), np.int64)
        else:
            tensors = {name: numpy_helper.from_array(value, name) for name, value in known.items()}
            types |= {name: helper.make_tensor_type_proto(t.data_type, t.dims) for name, t in tensors.items()}
            inputs = {name: types[name] for name in node.input if name}
            schema = onnx.defs.get_schema(node.op_type, opset)
            types |= onnx.shape_inference.infer_node_outputs(schema, node, inputs, tensors)
            source, target = node.input[0], node.output[0]
            is_idle = node.op_type in (*_KEEPS_DATA_AT_SAME_SHAPE, "Cast") and types[source] == types[target]
            if is_idle and target not in outputs:
                alias[target] = source
            else:
                nodes.append(helper.make_node("Identity", [source], [target]) if is_idle else node)
    return nodes


def _shape(kind: onnx.TypeProto) -> list[int]:
    return [dim.dim_value for dim in kind.tensor_type.shape.dim]


def _fold_batch_norms(nodes: list[NodeProto], constants: Constants) -> list[NodeProto]:
    """In FP32, before any rounding: a variance can be too small for FP16."""
    producers = {name: node for node in nodes for name in node.output}
    uses, kept = Counter(name for node in nodes for name in node.input), []
    for node in nodes:
        if node.op_type != "BatchNormalization":
            kept.append(node)
            continue
        source, target = node.input[0], node.output[0]
        gain, shift, mean, variance = (constants[name] for name in node.input[1:])
        gain = gain / np.sqrt(variance + next(a.f for a in node.attribute if a.name == "epsilon"))
        weight, bias, conv = f"{target}.weight", f"{target}.bias", producers.get(source)
        if conv and conv.op_type in ("Conv", "ConvTranspose") and uses[source] == 1:
            per_output = gain.reshape((-1, 1, 1, 1) if conv.op_type == "Conv" else (-1, 1, 1))
            offset = constants[conv.input[2]] if len(conv.input) > 2 else 0
            constants[weight], constants[bias] = constants[conv.input[1]] * per_output, shift + (offset - mean) * gain
            conv.input[1:], conv.output[0] = [weight, bias], target
        else:
            constants[weight], constants[bias] = gain.reshape(1, -1, 1, 1), (shift - mean * gain).reshape(1, -1, 1, 1)
            kept.append(helper.make_node("Mul", [source, weight], [f"{target}.scaled"]))
            kept.append(helper.make_node("Add", [f"{target}.scaled", bias], [target]))
    return kept


def _fold_prelus(nodes: list[NodeProto], constants: Constants) -> list[NodeProto]:
    """TensorRT fuses a ReLU into a convolution, but not a PReLU, and ENet's time is the count of its kernels.

    PReLU(x) is ReLU(x) - slope * ReLU(-x). So the convolution before it also emits -x, and the one after it takes both.
    """
    producers = {name: node for node in nodes for name in node.output}
    readers = {name: node for node in nodes for name in node.input}
    uses = Counter(name for node in nodes for name in node.input)

    def extend(conv: NodeProto, slot: int, axis: int, factor: Any) -> None:
        values, conv.input[slot] = constants[conv.input[slot]], f"{conv.output[0]}.{slot}.{axis}"
        factor = np.reshape(factor, (-1,) + (1,) * (values.ndim - axis - 1))
        constants[conv.input[slot]] = np.concatenate([values, values * factor], axis).astype(np.float32)

    for node in nodes:
        if node.op_type == "PRelu" and uses[node.input[0]] == uses[node.output[0]] == 1:
            before, after = producers.get(node.input[0]), readers[node.output[0]]
            if before and _is_dense_conv(before) and _is_dense_conv(after):
                for slot in range(1, len(before.input)):
                    extend(before, slot, 0, -1)
                extend(after, 1, 1, -constants[node.input.pop()])
                node.op_type = "Relu"
    return nodes


def _is_dense_conv(node: NodeProto) -> bool:
    return node.op_type == "Conv" and all(a.i == 1 for a in node.attribute if a.name == "group")


def _to_half(graph: onnx.GraphProto, nodes: list[NodeProto], constants: Constants) -> list[NodeProto]:
    def half(name: str) -> str:
        return f"{name}.fp16"

    for name, value in list(constants.items()):
        constants[half(name)] = value.clip(-65504, 65504).astype(np.float16) if value.dtype == np.float32 else value
    for node in nodes:
        data = 1 if node.op_type == "Resize" else len(node.input)  # Its scales must stay FP32.
        node.input[:data] = [name and half(name) for name in node.input[:data]]
        node.output[:] = map(half, list(node.output))
        if node.op_type == "Cast" and node.attribute[0].i == TensorProto.FLOAT:
            node.attribute[0].i = TensorProto.FLOAT16
    return [
        *(helper.make_node("Cast", [v.name], [half(v.name)], to=TensorProto.FLOAT16) for v in graph.input),
        *nodes,
        *(helper.make_node("Cast", [half(v.name)], [v.name], to=TensorProto.FLOAT) for v in graph.output),
    ]
