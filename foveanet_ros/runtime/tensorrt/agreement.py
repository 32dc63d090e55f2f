"""How far a tensor from the GPU agrees with the CPU's, and how far it must."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.settings import Precision


class Bounds(NamedTuple):
    tolerance: float  # How far a float may be off, as a share of its channel's scale.
    least_agreement: float  # The share of a channel's values that must agree.
    tie: float  # How near two candidates of an ArgMax or a TopK are when either may win, as a share of their value.


BOUNDS: dict[Precision, Bounds] = {
    "fp32": Bounds(tolerance=0.01, least_agreement=0.99, tie=1e-5),
    "fp16": Bounds(tolerance=0.15, least_agreement=0.9, tie=2e-3),
    "int8": Bounds(tolerance=0.5, least_agreement=0.75, tie=2e-2),
}


def agreement(
    found: NDArray[Any], expected: NDArray[Any], tolerance: float, alternatives: Sequence[NDArray[Any]] = ()
) -> float:
    """The share of agreeing values in the worst channel. Integers agree when they are equal.

    `alternatives` are as right as `expected`. Where one of them differs from it, any value agrees.
    After an overflow the share is NaN, which no mean over other frames can hide.
    """
    if (np.isfinite(expected) & ~np.isfinite(found)).any():
        return math.nan
    reference = _channels(expected)
    allowed = tolerance * _scales(reference, is_map=expected.ndim == 4) if expected.dtype.kind == "f" else 0

    def agrees(values: NDArray[Any]) -> NDArray[np.bool_]:
        with np.errstate(invalid="ignore"):
            return np.asarray((np.abs(_channels(values) - reference) <= allowed) | ~np.isfinite(reference))

    accepted = agrees(found)
    for alternative in alternatives:
        accepted |= ~agrees(alternative)
    return float(accepted.mean(1).min())


def _channels(tensor: NDArray[Any]) -> NDArray[np.float32]:
    """A row for each channel of a map, or for each column of a table."""
    tensor = np.moveaxis(np.atleast_1d(tensor), 1 if tensor.ndim == 4 else -1, 0)
    return tensor.reshape(len(tensor), -1).astype(np.float32, copy=False)


def _scales(channels: NDArray[np.float32], is_map: bool) -> NDArray[np.float32]:
    """Each channel's standard deviation, but no less than the size of the numbers that were rounded on its way."""
    channels = np.nan_to_num(channels, posinf=0, neginf=0)
    squares = np.square(channels).mean(1, keepdims=True)
    scales = np.maximum(channels.std(1, keepdims=True), np.sqrt(squares) / 2)
    if is_map:  # A table's columns have units of their own.
        scales = np.maximum(scales, np.sqrt(squares.mean()) / 4)
    return np.asarray(scales + 1e-6, np.float32)
