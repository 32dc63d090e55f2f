"""Runs a network as its owner exported it, on the CPU."""

from collections.abc import Sequence
from typing import Any

import cv2
import onnx
from numpy.typing import NDArray

from foveanet_ros.errors import ModelError
from foveanet_ros.frame import Pixels
from foveanet_ros.importing.input_format import InputFormat, Normalisation
from foveanet_ros.importing.network_file import with_outputs
from foveanet_ros.runtime.cpu import CpuRuntime


class Probe:
    def __init__(self, model: onnx.ModelProto, given: InputFormat, size: tuple[int, int], names: Sequence[str]) -> None:
        """It takes pictures at the width and height `size`, and gives the tensors `names`."""
        self.size = size
        self._given = given
        self._names = names
        model = with_outputs(model, names)
        kind = onnx.helper.np_dtype_to_tensor_dtype(given.dtype)
        model.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info(given.name, kind, given.shape(*size)))
        try:
            self._compiled = CpuRuntime("fp32").compile(model)
        except RuntimeError as error:
            raise self._failure(error) from None

    def run(self, picture: Pixels, normalisation: Normalisation) -> dict[str, NDArray[Any]]:
        fitted = cv2.resize(picture, self.size, interpolation=cv2.INTER_AREA)
        tensor = self._given.tensor(fitted, normalisation)  # type: ignore[arg-type]
        try:
            arrays = self._compiled(tensor)
        except RuntimeError as error:
            raise self._failure(error) from None
        return {name: arrays[index] for index, name in enumerate(self._names)}

    def _failure(self, error: RuntimeError) -> ModelError:
        cause = " ".join(str(error).split())[-400:].rstrip(".")
        remedy = "" if self._given.size else " If it takes only certain sizes, give one with --size."
        return ModelError("The network does not run on a picture of {}x{}: {}.{}".format(*self.size, cause, remedy))
