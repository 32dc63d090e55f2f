"""How a network wants its picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from foveanet_ros.errors import ModelError
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import IMAGENET_DEVIATION, IMAGENET_MEAN

SMALLEST_SIDE, LARGEST_SIDE = 32, 4096
_LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class Normalisation:
    """A channel's value is (pixel - mean) / deviation, with white at `white`. Both are in the network's order."""

    mean: tuple[float, ...] = IMAGENET_MEAN
    deviation: tuple[float, ...] = IMAGENET_DEVIATION
    white: int = 1
    bgr: bool = False

    @classmethod
    def from_options(
        cls, mean: Sequence[float], deviation: Sequence[float], white: int | None, bgr: bool
    ) -> "Normalisation":
        if bool(mean) != bool(deviation):
            raise ModelError("Give both --mean and --deviation. A mean of 0 and a deviation of 1 change nothing.")
        if not mean:
            return cls((0.0,), (1.0,), white, bgr) if white else cls().swapped() if bgr else cls()
        if not np.isfinite([*mean, *deviation]).all() or min(deviation) <= 0:
            raise ModelError("--mean must be finite, and --deviation above zero.")
        return cls(tuple(mean), tuple(deviation), white or (255 if max(*mean, *deviation) > 1 else 1), bgr)

    def swapped(self) -> "Normalisation":
        """The same with red and blue exchanged."""
        return replace(self, mean=self.mean[::-1], deviation=self.deviation[::-1], bgr=not self.bgr)

    def __str__(self) -> str:
        """As options of `foveanet import`."""
        mean, deviation = (" ".join(f"{value:g}" for value in values) for values in (self.mean, self.deviation))
        return f"--range {self.white} --mean {mean} --deviation {deviation}" + (" --bgr" if self.bgr else "")


@dataclass(frozen=True)
class InputFormat:
    name: str
    dtype: np.dtype[Any]
    channels: int
    channels_last: bool
    batched: bool
    size: tuple[int, int] | None  # Width and height, unless it takes any.

    @classmethod
    def read(cls, graph: onnx.GraphProto, layout: str | None, size: tuple[int, int] | None) -> "InputFormat":
        """From the file. `layout` and `size` give what it leaves open."""
        (value,) = graph.input
        tensor = value.type.tensor_type
        sides = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
        described = f"The input {value.name!r} has the shape ({', '.join(str(side or '?') for side in sides)})"
        if not tensor.HasField("shape"):
            sides = [None] * 4
        if len(sides) not in (3, 4):
            raise ModelError(f"{described}, which is no picture's.")
        batched = len(sides) == 4
        if batched and sides.pop(0) not in (1, None):
            raise ModelError(f"{described}. Export the network with a batch of 1, or of any size.")

        fitting = [name for name, side in (("nchw", sides[0]), ("nhwc", sides[2])) if side in (1, 3)]
        if any(node.op_type == "Conv" and node.input[0] == value.name for node in graph.node):
            fitting = ["nchw"]  # Hugging Face leaves even the number of channels open.
        if layout is None and len(fitting) != 1:
            raise ModelError(f"{described}, which does not tell where the colours are. Give --layout nchw or nhwc.")
        channels_last = (layout or fitting[0]) == "nhwc"
        channels = sides.pop(2 if channels_last else 0) or 3
        if channels not in (1, 3):
            raise ModelError(f"{described}, so it takes {channels} channels. A camera gives 3, or 1 for grey.")

        height, width = sides
        if size and (width or size[0], height or size[1]) != size:
            raise ModelError(f"{described}, which --size {size[0]}x{size[1]} contradicts. Leave that out.")
        if not size and bool(width) != bool(height):
            raise ModelError(f"{described}, so only one side is fixed. Give both with --size.")
        size = (width, height) if width and height else size
        if size and not SMALLEST_SIDE <= min(size) <= max(size) <= LARGEST_SIDE:
            raise ModelError(f"Each side of the network's input must be from {SMALLEST_SIDE} to {LARGEST_SIDE} pixels.")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type or onnx.TensorProto.FLOAT)
        return cls(value.name, dtype, channels, channels_last, batched, size)

    @property
    def takes_bytes(self) -> bool:
        return self.dtype.kind in "iu"

    def shape(self, width: Any, height: Any) -> list[Any]:
        picture = [height, width, self.channels] if self.channels_last else [self.channels, height, width]
        return [1, *picture] if self.batched else picture

    def affine(self, normalisation: Normalisation) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The matrix and the offset from RGB between 0 and 1 to the network's channels."""
        if {len(normalisation.mean), len(normalisation.deviation)} - {1, self.channels}:
            if self.channels == 1:
                raise ModelError("The network takes grey pictures. Give one --mean and one --deviation, or --range.")
            raise ModelError("--mean and --deviation each take one number, or three.")
        colours = np.eye(3)[::-1] if normalisation.bgr else np.eye(3)
        matrix = normalisation.white * (colours if self.channels == 3 else np.array([_LUMA]))
        mean, deviation = (np.broadcast_to(x, self.channels) for x in (normalisation.mean, normalisation.deviation))
        return matrix / deviation[:, None], -mean / deviation

    def tensor(self, picture: Pixels, normalisation: Normalisation) -> NDArray[Any]:
        """An RGB picture of the right size, as the network takes it."""
        matrix, offset = self.affine(normalisation)
        values = picture / 255 @ matrix.T + offset
        values = values.round() if self.takes_bytes else values
        values = values if self.channels_last else values.transpose(2, 0, 1)
        return np.ascontiguousarray(values[None] if self.batched else values, self.dtype)

    def __str__(self) -> str:
        size = "any size" if self.size is None else "{}x{}".format(*self.size)
        return f"{self.dtype}, {size}, {'NHWC' if self.channels_last else 'NCHW'}"
