"""Wraps a network so that it takes the pipeline's working image, and gives logits."""

import json
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from foveanet_ros.importing.input_format import InputFormat, Normalisation
from foveanet_ros.importing.network_file import with_outputs
from foveanet_ros.importing.output_format import OutputFormat
from foveanet_ros.layout import CELL
from foveanet_ros.manifest import IMAGENET_DEVIATION, IMAGENET_MEAN
from foveanet_ros.runtime.graph import IS_NETWORK

ID_LOGIT = 3.0  # For the class that an id names: sure, yet within the CRF's reach.
LEAST_PROBABILITY = 1e-4  # FP16 holds no smaller one well.
_THEIRS = "network/"


class _Nodes:
    """Collects nodes and constants under names of their own."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._prefix = prefix

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a tensor's name, or a constant. Gives the result's name."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{self._prefix}{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"{self._prefix}constant{len(self.constants)}"))
        return self.constants[-1].name


def working_size(network_size: tuple[int, int]) -> tuple[int, int]:
    """Whole cells. The adapter pads a side such as 513."""
    width, height = network_size
    return width - width % CELL, height - height % CELL


def stride_of(output: OutputFormat, probed: tuple[int, int]) -> int:
    """Of the adapter's logits: the network's own if it divides a cell, and otherwise the next finer one."""
    if working_size(probed) != probed:
        return 1
    own = min(probed[0] / output.width, probed[1] / output.height)
    return max(stride for stride in (1, 2, 4, CELL) if stride <= max(own, 1))


def adapt(
    network: onnx.ModelProto,
    given: InputFormat,
    normalisation: Normalisation,
    output: OutputFormat,
    probed: tuple[int, int],
    classes: int,
) -> onnx.ModelProto:
    """`output` was read on a picture of the size `probed`."""
    inner = onnx.compose.add_prefix(with_outputs(network, [output.name]), _THEIRS).graph
    before, after = _Nodes("before/"), _Nodes("after/")
    fed = _feed(before, given, normalisation)
    before.nodes.append(helper.make_node("Identity", [fed], [_THEIRS + given.name]))

    stride = stride_of(output, probed)
    logits = _as_logits(after, output, classes)
    if (output.width * stride, output.height * stride) != probed:
        sides = after.add("Slice", after.add("Shape", "image"), [2], [4]) if given.size is None else given.size[::-1]
        shape = after.add("Concat", [1, classes], after.add("Div", sides, stride), axis=0)
        logits = after.add("Resize", logits, "", "", shape, mode="linear")
    if working_size(probed) != probed:
        logits = after.add("Slice", logits, [0, 0], working_size(probed), [3, 2])
    after.nodes.append(helper.make_node("Identity", [logits], ["scores"]))

    image_sides = ["image_height", "image_width"] if given.size is None else working_size(given.size)[::-1]
    graph = helper.make_graph(
        [*before.nodes, *inner.node, *after.nodes],
        "network",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, *image_sides])],
        [
            helper.make_tensor_value_info(
                "scores", TensorProto.FLOAT, [1, classes, f"height/{stride}", f"width/{stride}"]
            )
        ],
        [*before.constants, *inner.initializer, *after.constants],
    )
    model = helper.make_model(graph, opset_imports=network.opset_import, ir_version=network.ir_version)
    is_quantised = any(node.op_type == "QuantizeLinear" for node in inner.node)  # It has chosen its own precision.
    model.metadata_props.add(key=IS_NETWORK, value=json.dumps(not is_quantised))
    return model


def _feed(nodes: _Nodes, given: InputFormat, normalisation: Normalisation) -> str:
    """From the working image, which is normalised as for ImageNet, to what the network takes."""
    x = "image"
    if given.size and working_size(given.size) != given.size:
        x = nodes.add("Pad", x, [0, 0, 0, 0, 0, 0, given.size[1] % CELL, given.size[0] % CELL], mode="edge")
    matrix, offset = given.affine(normalisation)
    matrix, offset = matrix * IMAGENET_DEVIATION, offset + matrix @ IMAGENET_MEAN
    if given.channels != 3 or not np.allclose(np.column_stack([matrix, offset]), np.eye(3, 4), atol=1e-6):
        x = nodes.add("Conv", x, matrix[..., None, None], offset)
    if given.channels_last:
        x = nodes.add("Transpose", x, perm=[0, 2, 3, 1])
    if not given.batched:
        x = nodes.add("Squeeze", x, [0])
    # Bytes stay floats: TensorRT has no uint8 inside a graph, and the network's first step is to convert them.
    return x if given.takes_bytes else nodes.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(given.dtype))


def _as_logits(nodes: _Nodes, output: OutputFormat, classes: int) -> str:
    """As (1, class, row, column)."""
    x = nodes.add("Cast", _THEIRS + output.name, to=TensorProto.FLOAT)
    kept = [*output.spatial_axes] if output.class_axis is None else [output.class_axis, *output.spatial_axes]
    order = [axis for axis in range(output.rank) if axis not in kept] + kept
    if order != sorted(order):
        x = nodes.add("Transpose", x, perm=order)
    if output.rank != 4:
        x = nodes.add("Unsqueeze" if output.rank < 4 else "Squeeze", x, list(range(abs(4 - output.rank))))

    def per_class(values: Any) -> Any:
        return np.array(values, np.float32)[:, None, None]

    if output.values == "ids":
        distance = nodes.add("Abs", nodes.add("Sub", x, per_class(range(classes))))
        return nodes.add("Mul", nodes.add("Relu", nodes.add("Sub", 1.0, distance)), ID_LOGIT)
    if output.values == "logits":
        return nodes.add("Mul", x, per_class([0, 1])) if output.class_axis is None else x
    if output.class_axis is None:
        x = nodes.add("Add", nodes.add("Mul", x, per_class([-1, 1])), per_class([1, 0]))
    return nodes.add("Log", nodes.add("Add", x, LEAST_PROBABILITY))
