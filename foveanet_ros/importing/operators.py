"""Brings a network to the operators that every TensorRT from 8.6 on has, or names those that it lacks."""

from collections.abc import Iterable, Iterator

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
from onnx import NodeProto, helper, numpy_helper

from foveanet_ros.errors import ModelError
from foveanet_ros.importing.network_file import branches, tensors_read

OPSET = 17
IR_VERSION = 8
# From the operator table of onnx-tensorrt 8.6, without loops, random numbers and sizes that depend on the data.
TENSORRT_OPERATORS = frozenset(
    """Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Celu Clip
    Concat Conv ConvTranspose Cos Cosh CumSum DepthToSpace DequantizeLinear Div Dropout Einsum Elu Equal Erf Exp Expand
    Flatten Floor Gather GatherElements GatherND Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater
    GreaterOrEqual GridSample HardSigmoid HardSwish Identity InstanceNormalization IsInf IsNaN LayerNormalization
    LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization LpPool LRN MatMul Max MaxPool Mean
    MeanVarianceNormalization Min Mod Mul Neg Not OneHot Or Pad Pow PRelu QuantizeLinear Reciprocal ReduceL1 ReduceL2
    ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize
    RoiAlign Round ScatterElements ScatterND Selu Shrink Sigmoid Sign Sin Sinh Slice Softmax Softplus Softsign
    SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK Transpose Trilu Unsqueeze Where
    Xor""".split()  # noqa: SIM905
)
_STANDARD_DOMAINS = ("", "ai.onnx")
# TensorRT has none of these inside a graph. Exporters use them for ids.
_NARROW_INTEGERS = (onnx.TensorProto.UINT8, onnx.TensorProto.INT8, onnx.TensorProto.UINT16, onnx.TensorProto.INT16)
_REMEDY = f"Export it with opset {OPSET}"


def to_opset_17(model: onnx.ModelProto) -> onnx.ModelProto:
    _refuse(
        {f"{node.domain}.{node.op_type}" for node in _all(model.graph.node) if node.domain not in _STANDARD_DOMAINS}
    )
    opset = max(entry.version for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS)
    _set_opset(model, opset)
    try:
        if opset < OPSET:
            model = onnx.version_converter.convert_version(model, OPSET)
        elif opset > OPSET:  # onnx's own converter lacks most of the steps down.
            model = _lower(model, opset)
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.defs.SchemaError) as error:
        raise ModelError(f"Cannot convert the network from opset {opset}: {error}. {_REMEDY}.") from None
    for node in _all(model.graph.node):
        for attribute in node.attribute:
            if node.op_type == "Cast" and attribute.name == "to" and attribute.i in _NARROW_INTEGERS:
                attribute.i = onnx.TensorProto.INT32
    _set_opset(model, OPSET)
    model.ir_version = IR_VERSION
    del model.graph.value_info[:]
    return model


def check_operators(model: onnx.ModelProto) -> None:
    """What depends only on weights and sizes is worked out before TensorRT sees it, so it may use any operator."""
    _refuse(set(_lacking(model.graph.node, {model.graph.input[0].name})))


def _lacking(nodes: Iterable[NodeProto], from_pixels: set[str]) -> Iterator[str]:
    for node in nodes:
        if node.op_type in ("Shape", "Size") or not from_pixels & tensors_read(node):
            continue
        if node.op_type == "CastLike" and node.input[0] not in from_pixels:
            continue
        from_pixels.update(node.output)
        if node.op_type == "If" and node.input[0] not in from_pixels:
            for branch in branches(node):
                yield from _lacking(branch.node, from_pixels)
        elif node.op_type not in (*TENSORRT_OPERATORS, "CastLike"):
            yield node.op_type
        elif node.op_type == "MaxPool" and any(node.output[1:]):
            yield "MaxPool with indices"


def _refuse(lacking: set[str]) -> None:
    if lacking:
        raise ModelError(
            f"TensorRT cannot run this network: it lacks {', '.join(sorted(lacking))}. "
            "Replace those layers, or export the network without them."
        )


def _lower(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """Newer operators are replaced by their definitions, and newer forms of old ones by the old forms."""
    if newer := {("", node.op_type) for node in _all(model.graph.node) if not onnx.defs.has(node.op_type, OPSET)}:
        typed = onnx.shape_inference.infer_shapes(model)
        model = onnx.inliner.inline_selected_functions(typed, sorted(newer), inline_schema_functions=True)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in _all(model.graph.node):
        if node.op_type == "Constant":
            value = helper.get_attribute_value(node.attribute[0])
            is_tensor = isinstance(value, onnx.TensorProto)
            constants[node.output[0]] = value if is_tensor else numpy_helper.from_array(np.array(value))
        if onnx.defs.has(node.op_type, OPSET):
            _lower_node(node, opset, constants)
    return model


def _lower_node(node: NodeProto, opset: int, constants: dict[str, onnx.TensorProto]) -> None:
    old, new = onnx.defs.get_schema(node.op_type, OPSET), onnx.defs.get_schema(node.op_type, opset)
    if "axes" in old.attributes and len(node.input) == 2 and node.input[1] in constants:  # The reductions.
        axes = numpy_helper.to_array(constants[node.input.pop()])
        node.attribute.append(helper.make_attribute("axes", axes.reshape(-1).tolist()))
    while node.input and not node.input[-1]:
        node.input.pop()
    if len(node.input) > old.max_input:
        raise ModelError(f"TensorRT 8.6 lacks this network's form of {node.op_type}. {_REMEDY}.")
    for attribute in list(node.attribute):
        if node.op_type == "GridSample" and attribute.s in (b"linear", b"cubic"):
            attribute.s = b"bi" + attribute.s
        if attribute.name not in old.attributes:
            if not _changes_nothing(attribute, new.attributes[attribute.name].default_value):
                raise ModelError(f"TensorRT 8.6 lacks {node.op_type} with {attribute.name}. {_REMEDY}.")
            node.attribute.remove(attribute)


def _changes_nothing(attribute: onnx.AttributeProto, default: onnx.AttributeProto) -> bool:
    if attribute.name == "dilations":
        return set(attribute.ints) == {1}
    if attribute.name == "num_outputs":  # The outputs tell that.
        return True
    return bool(default.type) and helper.get_attribute_value(attribute) == helper.get_attribute_value(default)


def _set_opset(model: onnx.ModelProto, opset: int) -> None:
    del model.opset_import[:]
    model.opset_import.append(helper.make_opsetid("", opset))


def _all(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for branch in branches(node):
            yield from _all(branch.node)
