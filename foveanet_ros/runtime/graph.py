"""A model folder's ONNX graphs, and their binding to one camera's sizes."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from foveanet_ros.errors import ModelError
from foveanet_ros.layout import Layout
from foveanet_ros.settings import Precision
from foveanet_ros.storage.downloads import GRAPH_PREFIX, download_folder

# Keys of a graph's metadata, whose values are JSON.
IS_NETWORK = "is_network"
INPUT_RANGES = "input_ranges"  # For each convolution that may run in INT8, its lowest and highest input.
CHANNEL_RANGES = "channel_ranges"  # For each linear layer that may on a CPU, the largest size of each input channel.


class TensorSpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: str

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Graph:
    """Its inputs are tensors of any height and width, followed by those of `Layout`'s fields that it needs."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.stem
        try:
            self._bytes = path.read_bytes()
            model = onnx.load_from_string(self._bytes)
            self._weights = {
                tensor.name: ExternalDataInfo(tensor)
                for tensor in model.graph.initializer
                if uses_external_data(tensor)
            }
            own = [at for at in self._weights.values() if not at.location.startswith(GRAPH_PREFIX)]
            sizes = {file: self._file(file).stat().st_size for file in {at.location for at in own}}
            for at in own:
                if (at.offset or 0) + (at.length or 0) > sizes[at.location]:
                    raise ValueError(f"{at.location} is cut short")
            if not model.graph.output:
                raise ValueError("it has no outputs")
            metadata = {entry.key: entry.value for entry in model.metadata_props}
            self.input_ranges: dict[str, list[float]] = json.loads(metadata.get(INPUT_RANGES, "{}"))
            self.channel_ranges: dict[str, list[float]] = json.loads(metadata.get(CHANNEL_RANGES, "{}"))
        except (OSError, DecodeError, ValueError) as error:
            raise ModelError(f"Cannot load {path}: {error}. Copy or export the model again.") from None
        self.is_network = metadata.get(IS_NETWORK) == "true"
        self._inputs = [value for value in model.graph.input if value.name not in Layout._fields]
        self._sizes = [value.name for value in model.graph.input if value.name in Layout._fields]
        self._outputs = list(model.graph.output)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(value.name for value in self._outputs)

    def bind(self, inputs: Sequence[TensorSpec], layout: Layout) -> "Stage":
        sizes = layout._asdict()
        for value, spec in zip(self._inputs, inputs, strict=True):
            for dim, side in zip(_dims(value), spec.shape, strict=True):
                if dim.dim_param:
                    sizes[dim.dim_param] = side
                elif dim.dim_value != side:
                    raise ValueError(f"{self.name} takes no {value.name} of the shape {spec.shape}")
        return Stage(
            self.path,
            self.is_network,
            takes_int8=bool(self.input_ranges),
            inputs=tuple((value.name, spec) for value, spec in zip(self._inputs, inputs, strict=True)),
            outputs=tuple((value.name, _evaluate(value, sizes)) for value in self._outputs),
            sizes=tuple((name, sizes[name]) for name in self._sizes),
        )

    @cached_property
    def digest(self) -> str:
        """Changes when the graph or any weight that it uses does."""
        digest = hashlib.sha256(self._bytes)
        for name in self._weights:
            digest.update(self._weight(name))
        return digest.hexdigest()

    def check_weights(self) -> None:
        """For weights without a checksum: garbage soon holds a NaN, and a failed copy leaves zeros."""
        if any(at.location.startswith(GRAPH_PREFIX) for at in self._weights.values()):
            return  # A download has its own checksum, and may not be here yet.
        for tensor in self.with_weights().graph.initializer:
            if tensor.name in self._weights:
                values = onnx.numpy_helper.to_array(tensor)
                is_blank_kernel = values.ndim == 4 and values.size > 1000 and not values.any()
                if is_blank_kernel or not np.isfinite(values).all():
                    file = self._file(self._weights[tensor.name].location)
                    raise ModelError(f"{file} is damaged, first at {tensor.name}. Copy or export the model again.")

    def with_weights(self) -> onnx.ModelProto:
        """`onnx.load` would refuse weights behind a link, which is how `colcon --symlink-install` lays them."""
        model = onnx.load_from_string(self._bytes)
        for tensor in model.graph.initializer:
            if tensor.name in self._weights:
                tensor.raw_data, tensor.data_location = self._weight(tensor.name), onnx.TensorProto.DEFAULT
                del tensor.external_data[:]
        return model

    def _weight(self, name: str) -> bytes:
        at = self._weights[name]
        return np.fromfile(self._file(at.location), np.uint8, at.length or -1, offset=at.offset or 0).tobytes()

    def _file(self, location: str) -> Path:
        folder = download_folder() if location.startswith(GRAPH_PREFIX) else self.path.parent
        return folder / Path(location).name


@dataclass(frozen=True)
class Stage:
    """A graph with every size fixed: what one engine computes. Equal stages share an engine."""

    path: Path
    is_network: bool
    takes_int8: bool
    inputs: tuple[tuple[str, TensorSpec], ...]
    outputs: tuple[tuple[str, TensorSpec], ...]
    sizes: tuple[tuple[str, int], ...]

    def __str__(self) -> str:
        sides = [
            spec.shape[1:3] if name == "frame" else spec.shape[2:]
            for name, spec in self.inputs + self.outputs
            if len(spec.shape) == 4
        ]
        height, width = max(sides, key=math.prod)
        return f"{self.path.stem}-{width}x{height}"

    def precision(self, chosen: Precision) -> Precision:
        """As near to the user's choice as this stage can go."""
        if not self.is_network:
            return "fp32"
        return "fp16" if chosen == "int8" and not self.takes_int8 else chosen

    def to_onnx(self) -> onnx.ModelProto:
        model = Graph(self.path).with_weights()
        graph = model.graph
        graph.initializer.extend(
            onnx.numpy_helper.from_array(np.array(side, np.int64), name) for name, side in self.sizes
        )
        for values, specs in ((graph.input, self.inputs), (graph.output, self.outputs)):
            del values[:]
            values.extend(
                onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
                for name, (shape, dtype) in specs
            )
        return model


def _dims(value: onnx.ValueInfoProto) -> Sequence[onnx.TensorShapeProto.Dimension]:
    return value.type.tensor_type.shape.dim


def _evaluate(value: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> TensorSpec:
    """An output's sides are numbers, or names such as `height/8`."""
    shape = []
    for dim in _dims(value):
        name, _, divisor = dim.dim_param.partition("/")
        shape.append(sizes[name] // int(divisor or 1) if name else dim.dim_value)
    return TensorSpec(tuple(shape), onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name)
