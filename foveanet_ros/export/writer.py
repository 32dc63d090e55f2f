"""Writes a model folder: the weights once, and ONNX graphs that point into their files."""

import io
import json
import struct
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from foveanet_ros.export.calibrate import input_ranges
from foveanet_ros.layout import Layout
from foveanet_ros.model.eager import EagerPipeline
from foveanet_ros.model.graphs import graphs
from foveanet_ros.model.network import FoveaNet, weights
from foveanet_ros.pipeline import STEPS, Step
from foveanet_ros.runtime.graph import INPUT_RANGES, IS_NETWORK

OPSET = 17  # The newest that TensorRT 8.6 takes.
_EXAMPLE = Layout.fit(200, 110, [(168, 120)])


def export(network: FoveaNet, folder: Path) -> None:
    """The graphs take any camera size and any working size. They are checked by `verify`."""
    network.save(folder)
    network = FoveaNet.load(folder)
    stored: dict[int, dict[str, Any]] = {}
    for part, module in network.named_children():
        places = _places(folder / f"{part}.safetensors")
        stored |= {id(tensor): places[key] for key, tensor in weights(module).items()}

    frame = torch.zeros(_EXAMPLE.camera_height, _EXAMPLE.camera_width, 3, dtype=torch.uint8)
    exported, ranges = set(), input_ranges(network)
    for mode, steps in STEPS.items():
        with torch.no_grad():
            wanted = ["mask", "refined", "plain_refined", "confidence", "window"]
            examples = EagerPipeline(network, _EXAMPLE, mode).tensors(frame, wanted)
        for step in steps:
            if step.graph not in exported:
                exported.add(step.graph)
                model = _trace(network, step, examples)
                _describe(model, network, step, ranges)
                _point_into_files(model, network, stored)
                onnx.save(model, folder / f"{step.graph}.onnx")


class _Traceable(nn.Module):
    """One graph, with the layout's sizes as inputs so that tracing does not freeze them."""

    def __init__(self, network: FoveaNet, name: str) -> None:
        super().__init__()
        self.network, self.name = network, name

    def forward(self, *inputs: Any) -> Any:
        split = -len(Layout._fields)
        return graphs(self.network, Layout(*inputs[split:]))[self.name].function(*inputs[:split])


def _trace(network: FoveaNet, step: Step, examples: dict[str, Tensor]) -> onnx.ModelProto:
    graph, buffer = graphs(network, _EXAMPLE)[step.graph], io.BytesIO()
    free_axes = {
        name: dict(enumerate([f"{name}_height", f"{name}_width"], 1 if name == "frame" else 2))
        for name in step.inputs
        if examples[name].ndim == 4
    }
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Traceable(network, step.graph).eval(),
            (*(examples[name] for name in step.inputs), *map(torch.tensor, _EXAMPLE)),
            buffer,  # type: ignore[arg-type]
            input_names=[*step.inputs, *Layout._fields],
            output_names=list(step.outputs),
            dynamic_axes=free_axes,
            opset_version=OPSET,
            do_constant_folding=False,  # Folded weights could be neither shared nor trained on.
            dynamo=False,  # The newer exporter writes an IR version that TensorRT 8.6 refuses.
        )
    model = onnx.load_from_string(buffer.getvalue())
    for output, size in zip(model.graph.output, graph.sizes, strict=True):
        shape: list[int | str] = list(examples[output.name].shape)
        if size:
            shape[2:] = size.format("height"), size.format("width")
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, output.type.tensor_type.elem_type, shape))
    _shorten_names(model.graph)
    return model


def _describe(model: onnx.ModelProto, network: FoveaNet, step: Step, ranges: dict[int, tuple[float, float]]) -> None:
    tensors = network.state_dict(prefix="network.", keep_vars=True)
    kernels = {node.name: id(tensors.get(node.input[1])) for node in model.graph.node if node.op_type == "Conv"}
    metadata = {
        IS_NETWORK: graphs(network, _EXAMPLE)[step.graph].is_network,
        INPUT_RANGES: {name: ranges[kernel] for name, kernel in kernels.items() if kernel in ranges},
    }
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})


def _shorten_names(graph: onnx.GraphProto) -> None:
    """The tracer's names are most of a graph's bytes."""
    kept = {value.name for value in (*graph.input, *graph.output, *graph.initializer)} | {""}
    short: dict[str, str] = {}
    for number, node in enumerate(graph.node):
        node.name = f"{node.op_type}{number}"
        for names in (node.input, node.output):
            names[:] = [name if name in kept else short.setdefault(name, f"t{len(short)}") for name in names]
    del graph.value_info[:]


def _places(path: Path) -> dict[str, dict[str, Any]]:
    """Each tensor's type and bytes in a safetensors file."""
    with path.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(length))
    return {
        key: {
            "half": entry["dtype"] == "F16",
            "location": path.name,
            "offset": 8 + length + start,
            "length": end - start,
        }
        for key, entry in header.items()
        for start, end in [entry["data_offsets"]]
    }


def _point_into_files(model: onnx.ModelProto, network: FoveaNet, stored: dict[int, dict[str, Any]]) -> None:
    tensors = network.state_dict(prefix="network.", keep_vars=True)
    for initializer in model.graph.initializer:
        if id(tensors.get(initializer.name)) not in stored:
            continue
        place = dict(stored[id(tensors[initializer.name])])
        initializer.ClearField("raw_data")
        initializer.data_location = onnx.TensorProto.EXTERNAL
        if place.pop("half"):
            name, initializer.name = initializer.name, f"{initializer.name}.half"
            initializer.data_type = onnx.TensorProto.FLOAT16
            widen = onnx.helper.make_node("Cast", [initializer.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, widen)
        for key, value in place.items():
            initializer.external_data.add(key=key, value=str(value))
