"""Turns PyTorch functions into ONNX graphs that take any camera size and any working size."""

import io
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from foveanet_ros.layout import Layout
from foveanet_ros.model.source import GraphSource, host_tensors, run_steps
from foveanet_ros.pipeline import Pipeline, Step
from foveanet_ros.runtime.graph import IS_NETWORK

OPSET = 17  # The newest that TensorRT 8.6 takes.
EXAMPLE = Layout.fit(200, 110, [(168, 120)])

Sources = Callable[[Layout], Mapping[str, GraphSource]]


def trace_modes(
    network: nn.Module, sources: Sources, modes: Mapping[str, Pipeline]
) -> Iterator[tuple[str, onnx.ModelProto]]:
    """Each graph that the modes use, with its name. `network` holds the weights, whose names get that prefix."""
    given = host_tensors(EXAMPLE)
    given["frame"] = torch.zeros(1, EXAMPLE.camera_height, EXAMPLE.camera_width, 3, dtype=torch.uint8)
    given["depth"] = torch.ones_like(given["visible"])
    traced = set()
    for pipeline in modes.values():
        with torch.no_grad():
            examples = run_steps(pipeline.steps, sources(EXAMPLE), given)
        for step in pipeline.steps:
            if step.graph not in traced:
                traced.add(step.graph)
                yield step.graph, _trace(_Traceable(network, sources, step.graph), step, examples)


class _Traceable(nn.Module):
    """One graph, with the layout's sizes as inputs so that tracing does not freeze them."""

    def __init__(self, network: nn.Module, sources: Sources, name: str) -> None:
        super().__init__()
        self.network = network
        self.sources = sources
        self.name = name

    def forward(self, *inputs: Any) -> Any:
        split = -len(Layout._fields)
        return self.sources(Layout(*inputs[split:]))[self.name].function(*inputs[:split])


def _trace(module: _Traceable, step: Step, examples: dict[str, Tensor]) -> onnx.ModelProto:
    source, buffer = module.sources(EXAMPLE)[step.graph], io.BytesIO()
    free_axes = {
        name: dict(enumerate([f"{name}_height", f"{name}_width"], 1 if name == "frame" else 2))
        for name in step.inputs
        if examples[name].ndim == 4
    }
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            (*(examples[name] for name in step.inputs), *map(torch.tensor, EXAMPLE)),
            buffer,  # type: ignore[arg-type]
            input_names=[*step.inputs, *Layout._fields],
            output_names=list(step.outputs),
            dynamic_axes=free_axes,
            opset_version=OPSET,
            do_constant_folding=False,  # Folded weights could be neither shared nor trained on.
            dynamo=False,  # The newer exporter writes an IR version that TensorRT 8.6 refuses.
        )
    model = onnx.load_from_string(buffer.getvalue())
    for output, size in zip(model.graph.output, source.sizes, strict=True):
        shape: list[int | str] = list(examples[output.name].shape)
        if size:
            shape[2:] = size.format("height"), size.format("width")
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, output.type.tensor_type.elem_type, shape))
    _shorten_names(model.graph)
    model.metadata_props.add(key=IS_NETWORK, value=json.dumps(source.is_network))
    return model


def _shorten_names(graph: onnx.GraphProto) -> None:
    """The tracer's names are most of a graph's bytes."""
    kept = {value.name for value in (*graph.input, *graph.output, *graph.initializer)} | {""}
    short: dict[str, str] = {}
    for number, node in enumerate(graph.node):
        node.name = f"{node.op_type}{number}"
        for names in (node.input, node.output):
            names[:] = [name if name in kept else short.setdefault(name, f"t{len(short)}") for name in names]
    del graph.value_info[:]
