"""Opens a user's ONNX file, and cuts it down to one input and one output."""

from collections.abc import Sequence
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from foveanet_ros.errors import ModelError

MAX_BYTES = 1 << 30


def load_network(path: Path) -> onnx.ModelProto:
    """With its weights inside it, its functions inlined, and no sizes but its input's."""
    try:
        _check_size(path, path.stat().st_size)
        model = onnx.load(path, format="protobuf", load_external_data=False)
        # A hub's cache links to its files, and onnx refuses weights behind a link.
        for tensor in filter(onnx.external_data_helper.uses_external_data, model.graph.initializer):
            location = next(entry for entry in tensor.external_data if entry.key == "location")
            file = (path.parent / location.value).resolve()
            _check_size(file, file.stat().st_size)
            location.value = file.name
            onnx.external_data_helper.load_external_data_for_tensor(tensor, str(file.parent))
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
    except OSError as error:
        raise ModelError(f"Cannot read {error.filename} ({error.strerror}).") from None
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        raise ModelError(f"{path} is not an ONNX file, or is damaged ({error}). Export the network again.") from None
    if not model.graph.node or not model.graph.output:
        raise ModelError(f"{path} holds no ONNX network. Export the network again.")

    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]  # Old exporters list both.
    if len(inputs) != 1:
        raise ModelError(f"{path} has the inputs {_names(inputs)}. Export it with the image as its only input.")
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    del model.graph.value_info[:]
    return model


def choose_output(model: onnx.ModelProto, name: str | None) -> str:
    names = [value.name for value in model.graph.output]
    if name is None and len(names) > 1:
        raise ModelError(f"The network has the outputs {_names(model.graph.output)}. Choose one with --output-name.")
    if name is not None and name not in names:
        raise ModelError(f"The network has no output {name!r}, only {_names(model.graph.output)}. Check --output-name.")
    return name or names[0]


def with_outputs(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    """A copy that has these tensors as its outputs, and only what leads to them."""
    cut = onnx.ModelProto()
    cut.CopyFrom(model)
    graph = cut.graph
    del graph.output[:]
    graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in names)
    needed = set(names)
    for index in reversed(range(len(graph.node))):
        if needed.intersection(graph.node[index].output):
            needed.update(tensors_read(graph.node[index]))
        else:
            del graph.node[index]
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]
    return cut


def branches(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def tensors_read(node: onnx.NodeProto) -> set[str]:
    """Its inputs, and what its branches read."""
    inner = (tensors_read(inner) for branch in branches(node) for inner in branch.node)
    return set(node.input).union(*inner)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise ModelError(f"{path} has {size >> 20} MiB, over the limit of {MAX_BYTES >> 20} MiB.")


def _names(values: Sequence[onnx.ValueInfoProto]) -> str:
    return ", ".join(repr(value.name) for value in values) or "none"
