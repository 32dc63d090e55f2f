"""Writes FoveaNet as a model folder: the weights once, and ONNX graphs that point into their files."""

import json
from functools import partial
from pathlib import Path

import onnx
from torch import Tensor

from foveanet_ros.export.calibrate import rendered_ranges
from foveanet_ros.export.external_data import StoredTensor, point_at, stored_tensors
from foveanet_ros.export.tracing import trace_modes
from foveanet_ros.model.context import DINOV2
from foveanet_ros.model.graphs import graphs
from foveanet_ros.model.modes import trained_modes
from foveanet_ros.model.network import FoveaNet, weights
from foveanet_ros.runtime.graph import CHANNEL_RANGES, INPUT_RANGES
from foveanet_ros.storage.checksums import checksums_of
from foveanet_ros.storage.downloads import GRAPH_PREFIX


def export(network: FoveaNet, folder: Path) -> None:
    """Into an empty folder. The graphs are checked by `verify`."""
    modes = trained_modes(network.manifest)
    network.save(folder)
    network = FoveaNet.load(folder)
    stored: dict[int, StoredTensor] = {}
    for part in network.parts:
        places = stored_tensors(folder / f"{part}.safetensors")
        stored |= {id(tensor): places[key] for key, tensor in weights(network.get_submodule(part)).items()}
    if network.context_head:
        transformer, places = network.transformer(), stored_tensors(DINOV2.fetch())
        for key, tensor in weights(transformer.get_submodule("vit")).items():
            stored[id(tensor)] = places[key]._replace(file_name=GRAPH_PREFIX + DINOV2.name)

    ids = {name: id(tensor) for name, tensor in network.state_dict(prefix="network.", keep_vars=True).items()}
    by_layer = network.input_ranges or rendered_ranges(network)
    # By identity, since the tracer may call a shared weight by any of its names.
    by_id = {ids.get(f"network.{layer}.weight"): found for layer, found in by_layer.items()}
    by_weight = {name: by_id[tensor] for name, tensor in ids.items() if tensor in by_id}
    # A graph's outputs are named by the first mode that uses it, and a manifest may lose its robust mode.
    optional_last = dict(sorted(modes.items(), key=lambda item: bool(item[1].downloads)))
    for name, model in trace_modes(network, partial(graphs, network), optional_last):
        _add_ranges(model, by_weight)
        for initializer in model.graph.initializer:
            if ids.get(initializer.name) in stored:
                _point_at_weight(model, initializer, stored[ids[initializer.name]])
        onnx.save(model, folder / f"{name}.onnx")
    network.manifest.model_copy(update={"modes": modes, "checksums": checksums_of(folder)}).save(folder)


def _add_ranges(model: onnx.ModelProto, by_weight: dict[str, Tensor]) -> None:
    """A linear layer's weight is transposed on its way."""
    sources = {node.output[0]: node.input[0] for node in model.graph.node if node.op_type == "Transpose"}
    for key, operator in (INPUT_RANGES, "Conv"), (CHANNEL_RANGES, "MatMul"):
        kernels = {node.name: node.input[1] for node in model.graph.node if node.op_type == operator}
        ranges = {
            node: [float(f"{value:.3g}") for value in by_weight[weight].tolist()]
            for node, kernel in kernels.items()
            if (weight := sources.get(kernel, kernel)) in by_weight
        }
        model.metadata_props.add(key=key, value=json.dumps(ranges, separators=(",", ":")))


def _point_at_weight(model: onnx.ModelProto, initializer: onnx.TensorProto, stored: StoredTensor) -> None:
    point_at(initializer, stored)
    if stored.is_half:
        name = initializer.name
        initializer.name = f"{name}.half"
        initializer.data_type = onnx.TensorProto.FLOAT16
        widen = onnx.helper.make_node("Cast", [initializer.name], [name], to=onnx.TensorProto.FLOAT)
        model.graph.node.insert(0, widen)
