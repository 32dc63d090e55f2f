"""Replaces the operators that OpenVINO runs slowly, and does not fuse with their neighbours, by equal ones."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from foveanet_ros.runtime.graph import Graph, Stage
from foveanet_ros.runtime.quantise import quantise_convolutions, quantise_linear_layers
from foveanet_ros.runtime.simplify import attribute, simplify
from foveanet_ros.settings import Precision

Shapes = dict[str, list[int]]
_REDUCTIONS = {"AveragePool": "ReduceMean", "MaxPool": "ReduceMax"}


def for_cpu(stage: Stage, chosen: Precision) -> onnx.ModelProto:
    if stage.precision(chosen) == "int8":
        model = quantise_convolutions(stage, unsigned=True)
    elif chosen == "int8" and Graph(stage.path).channel_ranges:
        model = quantise_linear_layers(stage)
    elif stage.is_network:
        model = sign_by_comparing(stage.to_onnx())
    else:  # OpenVINO folds a network well by itself, but it would resize a picture to the size that it already has.
        model = resize_by_gathering(simplify(stage.to_onnx(), half=False))
    return pool_by_reducing(model)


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


def resize_by_gathering(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model` is simplified. A bilinear Resize becomes a blend of two columns, and one of two whole rows."""
    shapes = _shapes(onnx.shape_inference.infer_shapes(model).graph)
    nodes: list[NodeProto] = []
    for node in model.graph.node:
        if not _is_plain_bilinear(node, shapes):
            nodes.append(node)
            continue
        source, (target,) = node.input[0], node.output
        old, new = shapes[source], shapes[target]
        # Columns are the slower to gather, so they go where there are fewer rows.
        for axis in (axis for axis in ((3, 2) if new[2] > old[2] else (2, 3)) if old[axis] != new[axis]):
            name = f"{target}.{axis}"
            place = ((np.arange(new[axis]) + 0.5) * old[axis] / new[axis] - 0.5).clip(0, old[axis] - 1)
            share = (place % 1).astype(np.float32).reshape(-1, *[1] * (3 - axis))
            for side, index, weight in ("low", np.floor(place), 1 - share), ("high", np.ceil(place), share):
                part = f"{name}.{side}"
                nodes += [
                    constant(f"{part}.index", index.astype(np.int64)),
                    constant(f"{part}.weight", weight),
                    helper.make_node("Gather", [source, f"{part}.index"], [f"{part}.values"], axis=axis),
                    helper.make_node("Mul", [f"{part}.values", f"{part}.weight"], [part]),
                ]
            nodes.append(helper.make_node("Add", [f"{name}.low", f"{name}.high"], [source := name]))
        nodes.append(helper.make_node("Reshape", [source, f"{target}.shape"], [target]))
        nodes.insert(0, constant(f"{target}.shape", np.array(new)))
    return with_nodes(model, nodes)


def pool_by_reducing(model: onnx.ModelProto) -> onnx.ModelProto:
    """To pool an input of three channels, OpenVINO would first spread it over sixteen."""
    shapes = _shapes(model.graph)
    nodes: list[NodeProto] = []
    for node in model.graph.node:
        side = _tile_side(node, shapes)
        if not side:
            nodes.append(node)
            continue
        (source,), (name,), reduction = node.input, node.output, _REDUCTIONS[node.op_type]
        _, channels, height, width = shapes[source]
        rows, columns = height // side, width // side
        nodes += [
            constant(f"{name}.bands.shape", np.array([channels * rows, side, width])),
            constant(f"{name}.tiles.shape", np.array([channels * rows * columns, side])),
            constant(f"{name}.shape", np.array([1, channels, rows, columns])),
            helper.make_node("Reshape", [source, f"{name}.bands.shape"], [f"{name}.bands"]),
            helper.make_node(reduction, [f"{name}.bands"], [f"{name}.rows"], axes=[1]),
            helper.make_node("Reshape", [f"{name}.rows", f"{name}.tiles.shape"], [f"{name}.tiles"]),
            helper.make_node("Transpose", [f"{name}.tiles"], [f"{name}.phases"], perm=[1, 0]),
            helper.make_node(reduction, [f"{name}.phases"], [f"{name}.pooled"], axes=[0]),
            helper.make_node("Reshape", [f"{name}.pooled", f"{name}.shape"], [name]),
        ]
    return with_nodes(model, nodes)


def _shapes(graph: onnx.GraphProto) -> Shapes:
    return {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }


def _is_plain_bilinear(node: NodeProto, shapes: Shapes) -> bool:
    return (
        node.op_type == "Resize"
        and attribute(node, "mode", None) == b"linear"
        and attribute(node, "coordinate_transformation_mode", b"half_pixel") == b"half_pixel"
        and len(node.input) == 4  # By size. A scale may place the pixels otherwise.
        and len(shapes[node.input[0]]) == 4
        and shapes[node.input[0]][:2] == shapes[node.output[0]][:2]
    )


def _tile_side(node: NodeProto, shapes: Shapes) -> int:
    """Of a pooling whose square windows tile a picture of few channels exactly. Otherwise zero."""
    if node.op_type not in _REDUCTIONS or len(node.output) > 1 or len(shape := shapes.get(node.input[0], [])) != 4:
        return 0
    side = attribute(node, "kernel_shape", None)[0]
    is_tiling = (
        attribute(node, "kernel_shape", None) == attribute(node, "strides", None) == [side, side]
        and attribute(node, "dilations", [1, 1]) == [1, 1]
        and not any(attribute(node, "pads", ()))
        and shape[2] % side == shape[3] % side == 0
    )
    return side if is_tiling and shape[0] == 1 and shape[1] <= 4 else 0


def constant(name: str, values: NDArray[Any]) -> NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(values))


def with_nodes(model: onnx.ModelProto, nodes: list[NodeProto]) -> onnx.ModelProto:
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model
