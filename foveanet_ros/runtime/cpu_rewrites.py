"""Replaces the operators that OpenVINO runs slowly, and does not fuse with their neighbours, by equal ones."""

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper


def sign_by_comparing(model: onnx.ModelProto) -> onnx.ModelProto:
    """ENet's unpooling avoids booleans for TensorRT's sake. Here they save a tenth of its time."""
    nodes: list[NodeProto] = []
    for node in model.graph.node:
        if node.op_type != "Sign":
            nodes.append(node)
            continue
        (x,), (name,) = node.input, node.output
        for key, value in {"zero": 0.0, "plus": 1.0, "minus": -1.0}.items():
            nodes.append(helper.make_node("Constant", [], [f"{name}.{key}.fp32"], value_float=value))
            nodes.append(helper.make_node("CastLike", [f"{name}.{key}.fp32", x], [f"{name}.{key}"]))
        nodes += [
            helper.make_node("Less", [x, f"{name}.zero"], [f"{name}.negative"]),
            helper.make_node("Greater", [x, f"{name}.zero"], [f"{name}.positive"]),
            helper.make_node("Where", [f"{name}.positive", f"{name}.plus", f"{name}.zero"], [f"{name}.step"]),
            helper.make_node("Where", [f"{name}.negative", f"{name}.minus", f"{name}.step"], [name]),
        ]
    return with_nodes(model, nodes)


def enlarge_by_rows(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model` is simplified. Only its width is left to Resize; each new row is a blend of two whole rows."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    shapes = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }
    nodes: list[NodeProto] = []
    for node in graph.node:
        is_bilinear = node.op_type == "Resize" and any(a.name == "mode" and a.s == b"linear" for a in node.attribute)
        if not is_bilinear or shapes[node.output[0]][2] <= shapes[node.input[0]][2]:
            nodes.append(node)
            continue
        name, rows, (batch, channels, height, width) = node.output[0], shapes[node.input[0]][2], shapes[node.output[0]]
        place = ((np.arange(height) + 0.5) * rows / height - 0.5).clip(0, rows - 1)
        share = (place % 1).astype(np.float32)[:, None]
        constants = {
            "size": np.array([batch, channels, rows, width]),
            "above": np.floor(place).astype(np.int64),
            "below": np.ceil(place).astype(np.int64),
            "above.share": 1 - share,
            "below.share": share,
        }
        model.graph.initializer.extend(numpy_helper.from_array(v, f"{name}.{key}") for key, v in constants.items())
        nodes.append(
            helper.make_node("Resize", [node.input[0], "", "", f"{name}.size"], [f"{name}.wide"], mode="linear")
        )
        for side in (f"{name}.above", f"{name}.below"):
            nodes.append(helper.make_node("Gather", [f"{name}.wide", side], [f"{side}.rows"], axis=2))
            nodes.append(helper.make_node("Mul", [f"{side}.rows", f"{side}.share"], [f"{side}.part"]))
        nodes.append(helper.make_node("Add", [f"{name}.above.part", f"{name}.below.part"], [name]))
    return with_nodes(model, nodes)


def with_nodes(model: onnx.ModelProto, nodes: list[NodeProto]) -> onnx.ModelProto:
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model
