"""Lets an ONNX graph read its weights from a safetensors file."""

import json
import struct
from pathlib import Path
from typing import NamedTuple

import onnx


class StoredTensor(NamedTuple):
    file_name: str
    offset: int
    length: int
    is_half: bool


def stored_tensors(path: Path) -> dict[str, StoredTensor]:
    """Where each tensor of a safetensors file lies."""
    with path.open("rb") as file:
        (header_length,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(header_length))
    header.pop("__metadata__", None)
    tensors = {}
    for key, entry in header.items():
        start, end = entry["data_offsets"]
        tensors[key] = StoredTensor(path.name, 8 + header_length + start, end - start, entry["dtype"] == "F16")
    return tensors


def point_at(initializer: onnx.TensorProto, stored: StoredTensor) -> None:
    initializer.ClearField("raw_data")
    initializer.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", stored.file_name), ("offset", stored.offset), ("length", stored.length)):
        initializer.external_data.add(key=key, value=str(value))
