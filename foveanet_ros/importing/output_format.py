"""What a network's output holds, told from its shape and from its values on a picture."""

from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
import onnx
from numpy.typing import NDArray

from foveanet_ros.errors import ModelError

Values = Literal["logits", "probabilities", "ids"]
SAME_MASK = 0.995  # The share of pixels.
# These only decide, enlarge or rearrange, so what goes into them may be logits already.
_FINISHING = {"ArgMax", "Softmax", "LogSoftmax", "Sigmoid", "Resize", "Cast", "Identity"} | {
    *("Squeeze", "Unsqueeze", "Reshape", "Flatten", "Transpose")
}


@dataclass(frozen=True)
class OutputFormat:
    name: str
    values: Values
    rank: int
    class_axis: int | None  # None for one plane: ids, or the second of two classes.
    height: int  # On the picture that it was read from.
    width: int
    spatial_axes: tuple[int, int]

    @classmethod
    def read(
        cls, name: str, array: NDArray[Any], classes: int, channels_last: bool, values: Values | None = None
    ) -> "OutputFormat":
        """`channels_last` is the input's order, which settles a shape that could be either."""
        axes = [axis for axis, side in enumerate(array.shape) if side > 1]
        described = f"The output {name!r} has the shape {array.shape}"
        if len(axes) not in (2, 3):
            raise ModelError(f"{described}, which is neither a map of ids nor one of class scores.")
        class_axis = None
        if len(axes) == 3:
            ends = (axes[-1], axes[0]) if channels_last else (axes[0], axes[-1])
            class_axis = next((axis for axis in ends if array.shape[axis] == classes), None)
            if class_axis is None:
                found = min(array.shape[axis] for axis in ends)
                raise ModelError(f"{described}, so it has {found} classes. --classes lists {classes}.")
            axes.remove(class_axis)
        values = values or _tell_values(name, array, class_axis)
        if values == "ids" and class_axis is not None:
            raise ModelError(f"{described}, a score for each class. That contradicts --values ids.")
        if values == "ids" and not 0 <= array.min() <= array.max() < classes:
            raise ModelError(f"The network gives ids from {array.min()} to {array.max()}. --classes lists {classes}.")
        if values != "ids" and class_axis is None and classes != 2:
            raise ModelError(f"{described}, one score a pixel, so it has 2 classes. --classes lists {classes}.")
        rows, columns = axes
        return cls(name, values, array.ndim, class_axis, array.shape[rows], array.shape[columns], (rows, columns))

    def mask(self, array: NDArray[Any], size: tuple[int, int]) -> NDArray[np.uint8]:
        """The class ids, enlarged to this width and height."""
        if self.values == "ids":
            return np.asarray(cv2.resize(array.squeeze().astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT))
        if self.class_axis is None:
            threshold = 0.5 if self.values == "probabilities" else 0
            return (cv2.resize(array.squeeze().astype(np.float32), size) > threshold).astype(np.uint8)
        planes = np.moveaxis(array, self.class_axis, 0).squeeze().astype(np.float32)
        return np.argmax([cv2.resize(plane, size) for plane in planes], axis=0).astype(np.uint8)


def finishing_chain(model: onnx.ModelProto, output: str) -> list[str]:
    """The tensors on the last stretch to `output`, the earliest first."""
    producers = {name: node for node in model.graph.node for name in node.output}
    chain = [output]
    while (node := producers.get(chain[0])) and node.op_type in _FINISHING and node.input[0] in producers:
        chain.insert(0, node.input[0])
    return chain


def earliest_logits(
    arrays: dict[str, NDArray[Any]], final: OutputFormat, classes: int, channels_last: bool
) -> OutputFormat:
    """Logits say more than ids, and cost less before they are enlarged. They must give the output's own mask."""
    size = final.width, final.height
    expected = final.mask(arrays[final.name], size)
    for name, array in arrays.items():
        if name == final.name or array.dtype.kind != "f":
            continue
        try:
            earlier = OutputFormat.read(name, array, classes, channels_last)
        except ModelError:
            continue
        if earlier.values != "ids" and (earlier.mask(array, size) == expected).mean() >= SAME_MASK:
            return earlier
    return final


def _tell_values(name: str, array: NDArray[Any], class_axis: int | None) -> Values:
    in_unit_range = 0 <= array.min() <= array.max() <= 1
    if class_axis is not None:
        if array.dtype.kind != "f":
            raise ModelError(f"The output {name!r} holds {array.dtype} scores. Export float scores, or class ids.")
        sums_to_one = np.allclose(array.sum(class_axis, np.float32), 1, atol=0.02)
        return "probabilities" if in_unit_range and (sums_to_one or array.max() > 0.5) else "logits"
    if array.dtype.kind != "f" or (array == array.round()).all():
        return "ids"
    return "probabilities" if in_unit_range else "logits"
