"""Rewrites a stage's graph into the plain form that every TensorRT from 8.6 on takes and fuses best.

onnxslim and onnx-graphsurgeon fold constants only through ONNX Runtime, which a vehicle need not have. onnxscript's
optimiser leaves sizes unfolded, and takes seconds for a CRF.
"""

from collections import Counter, deque
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

Constants = dict[str, NDArray[Any]]
_KEEPS_DATA_AT_SAME_TYPE = ("Identity", "Resize", "Reshape", "Expand", "Cast", "Dropout")


def simplify(model: onnx.ModelProto, half: bool) -> onnx.ModelProto:
    """With `half`, the graph computes in FP16 between FP32 inputs and outputs: TensorRT 11 has no flag for that."""
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    types = {value.name: value.type for value in graph.input}
    nodes = _fold_constants(model, constants, types)
    nodes = _fold_batch_norms(nodes, constants, {name: len(kind.tensor_type.shape.dim) for name, kind in types.items()})
    nodes = _fold_prelus(nodes, constants)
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


def _fold_constants(model: onnx.ModelProto, constants: Constants, types: dict[str, onnx.TypeProto]) -> list[NodeProto]:
    """Evaluates all that depends on sizes and weights alone, and drops steps that change nothing at these sizes.

    It adds what it learns to `constants` and `types`.
    """
    opset = model.opset_import[0].version
    outputs = {value.name for value in model.graph.output}
    aliases: dict[str, str] = {}
    nodes: list[NodeProto] = []
    pending = deque(model.graph.node)
    while pending:
        node = pending.popleft()
        node.input[:] = [aliases.get(name, name) for name in node.input]
        known = {name: constants[name] for name in node.input if name in constants}
        if node.op_type == "If":
            pending.extendleft(reversed(_chosen_branch(node, constants)))
        elif all(name in known for name in node.input if name):
            values = ReferenceEvaluator(node, opsets={"": opset}).run(None, known)
            constants |= {name: np.asarray(value) for name, value in zip(node.output, values, strict=True)}
        elif node.op_type in ("Shape", "Size"):
            span = slice(attribute(node, "start", 0), attribute(node, "end", None))
            shape = np.array(_shape(types[node.input[0]])[span], np.int64)
            constants[node.output[0]] = shape if node.op_type == "Shape" else np.asarray(shape.prod())
        elif node.op_type == "CastLike" and node.input[1] in types:
            like = types[node.input[1]].tensor_type.elem_type
            pending.appendleft(helper.make_node("Cast", node.input[:1], node.output, to=like))
        else:
            tensors = {name: numpy_helper.from_array(value, name) for name, value in known.items()}
            types |= {name: helper.make_tensor_type_proto(t.data_type, t.dims) for name, t in tensors.items()}
            inputs = {name: types[name] for name in node.input if name}
            schema = onnx.defs.get_schema(node.op_type, opset)
            types |= onnx.shape_inference.infer_node_outputs(schema, node, inputs, tensors)
            source, target = node.input[0], node.output[0]
            is_idle = types[source] == types[target] and _keeps_order(node, constants)
            if is_idle and target not in outputs:
                aliases[target] = source
            else:
                nodes.append(helper.make_node("Identity", [source], [target]) if is_idle else node)
    return nodes


def _chosen_branch(node: NodeProto, constants: Constants) -> list[NodeProto]:
    """An exporter writes an If where the network asks about a size. TensorRT gets only the branch that is taken."""
    branch = attribute(node, "then_branch" if constants[node.input[0]].item() else "else_branch", None)
    constants |= {tensor.name: numpy_helper.to_array(tensor) for tensor in branch.initializer}
    results = zip(branch.output, node.output, strict=True)
    return [*branch.node, *(helper.make_node("Identity", [inner.name], [outer]) for inner, outer in results)]


def _keeps_order(node: NodeProto, constants: Constants) -> bool:
    """Whether the node changes nothing when its output has its input's shape and type."""
    if node.op_type == "Slice":  # A negative step reverses.
        return len(node.input) < 5 or not node.input[4] or bool((constants[node.input[4]] > 0).all())
    if node.op_type == "Pad":  # Padding one side and cutting the other shifts.
        return not constants[node.input[1]].any()
    return node.op_type in _KEEPS_DATA_AT_SAME_TYPE


def attribute(node: NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(entry) for entry in node.attribute if entry.name == name), default)


def _shape(kind: onnx.TypeProto) -> list[int]:
    if not all(dim.HasField("dim_value") for dim in kind.tensor_type.shape.dim):
        raise ValueError("a tensor's size depends on the picture")
    return [dim.dim_value for dim in kind.tensor_type.shape.dim]


def _fold_batch_norms(nodes: list[NodeProto], constants: Constants, ranks: dict[str, int]) -> list[NodeProto]:
    """In FP32, before any rounding: a variance can be too small for FP16."""
    producers = {name: node for node in nodes for name in node.output}
    uses = Counter(name for node in nodes for name in node.input)
    kept = []
    for node in nodes:
        if node.op_type != "BatchNormalization":
            kept.append(node)
            continue
        source, target = node.input[0], node.output[0]
        gain, shift, mean, variance = (constants[name] for name in node.input[1:])
        gain = gain / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
        weight, bias, conv = f"{target}.weight", f"{target}.bias", producers.get(source)
        if conv and _takes_a_gain(conv, constants) and uses[source] == 1:
            per_output = gain.reshape((-1, 1, 1, 1) if conv.op_type == "Conv" else (-1, 1, 1))
            offset = constants[conv.input[2]] if len(conv.input) > 2 else 0
            constants[weight], constants[bias] = constants[conv.input[1]] * per_output, shift + (offset - mean) * gain
            conv.input[1:], conv.output[0] = [weight, bias], target
        else:
            by_channel = (1, -1) + (1,) * (ranks[source] - 2)
            constants[weight], constants[bias] = gain.reshape(by_channel), (shift - mean * gain).reshape(by_channel)
            kept.append(helper.make_node("Mul", [source, weight], [f"{target}.scaled"]))
            kept.append(helper.make_node("Add", [f"{target}.scaled", bias], [target]))
    return kept


def _takes_a_gain(node: NodeProto, constants: Constants) -> bool:
    """Whether it is a 2-D convolution of fixed weights, with one axis of them for its outputs."""
    is_convolution = node.op_type == "Conv" or (node.op_type == "ConvTranspose" and attribute(node, "group", 1) == 1)
    return is_convolution and set(node.input[1:]) <= constants.keys() and constants[node.input[1]].ndim == 4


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
        constants[conv.input[slot]] = np.concatenate([values, values * factor], axis).astype(values.dtype)

    for node in nodes:
        if node.op_type == "PRelu" and node.input[1] in constants and uses[node.input[0]] == uses[node.output[0]] == 1:
            before, after = producers.get(node.input[0]), readers[node.output[0]]
            if before and _is_dense_conv(before, constants) and _is_dense_conv(after, constants):
                for slot in range(1, len(before.input)):
                    extend(before, slot, 0, -1)
                extend(after, 1, 1, -constants[node.input.pop()])
                node.op_type = "Relu"
    return nodes


def _is_dense_conv(node: NodeProto, constants: Constants) -> bool:
    return node.op_type == "Conv" and attribute(node, "group", 1) == 1 and _takes_a_gain(node, constants)


def _to_half(graph: onnx.GraphProto, nodes: list[NodeProto], constants: Constants) -> list[NodeProto]:
    def half(name: str) -> str:
        return f"{name}.fp16"

    for name, value in list(constants.items()):
        constants[half(name)] = value.clip(-65504, 65504).astype(np.float16) if value.dtype == np.float32 else value
    for node in nodes:
        data = 1 if node.op_type == "Resize" else len(node.input)  # Its scales must stay FP32.
        node.input[:data] = [name and half(name) for name in node.input[:data]]
        node.output[:] = [name and half(name) for name in node.output]
        if node.op_type == "Cast" and node.attribute[0].i == TensorProto.FLOAT:
            node.attribute[0].i = TensorProto.FLOAT16
    return [
        *(helper.make_node("Cast", [v.name], [half(v.name)], to=TensorProto.FLOAT16) for v in graph.input),
        *nodes,
        *(helper.make_node("Cast", [half(v.name)], [v.name], to=TensorProto.FLOAT) for v in graph.output),
    ]
