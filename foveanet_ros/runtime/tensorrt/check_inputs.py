"""Values for a plan's inputs, whatever they mean. No two frames share any, so that a stale buffer shows."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.frame import Pixels
from foveanet_ros.runtime.graph import TensorSpec
from foveanet_ros.runtime.plan import PER_FRAME_INPUTS, Arrays, Plan
from foveanet_ros.sample import render

BUILT_IN_FRAMES = 3
MAX_RENDERED_SIDE = 1280


@lru_cache(maxsize=1)
def built_in_pictures(width: int, height: int) -> list[Pixels]:
    """Far apart on the sample drive, and with a sensor's noise, without which flat areas are full of ties."""
    scale = min(1, MAX_RENDERED_SIDE / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    pictures = []
    for index in range(BUILT_IN_FRAMES):
        picture = render(70 * index, *size).image
        noise = np.random.default_rng(index).integers(0, 5, picture.shape, np.uint8)
        pictures.append(np.asarray(cv2.resize(cv2.add(picture, noise), (width, height)), np.uint8))
    return pictures


def constant_inputs(plan: Plan) -> Arrays:
    """As for a vehicle whose body fills the lowest rows: bytes mark it, and weights leave it out."""
    written = {name for step in plan.steps for name in step.outputs}
    read = {name for step in plan.steps for name in step.inputs}
    constants = {}
    for name in read - written - set(PER_FRAME_INPUTS):
        shape, dtype = plan.tensors[name]
        body = np.zeros(shape, bool)
        body[..., shape[-2] - shape[-2] // 10 :, :] = True
        constants[name] = (np.where(body, 255, 0) if dtype == "uint8" else ~body).astype(dtype)
    return constants


def frame_inputs(plan: Plan, pictures: Sequence[Pixels]) -> Iterator[Arrays]:
    rng = np.random.default_rng(0)
    for picture in [*built_in_pictures(*_size(plan.tensors["frame"])), *pictures]:
        yield {name: _values(plan.tensors[name], picture, rng) for name in PER_FRAME_INPUTS}


def _values(spec: TensorSpec, picture: Pixels, rng: np.random.Generator) -> NDArray[Any]:
    if _is_picture(spec):
        return picture[None]
    if len(spec.shape) == 4:
        brightness = cv2.resize(picture[..., 1], _size(spec), interpolation=cv2.INTER_AREA) / 255
        return np.broadcast_to(brightness, spec.shape).astype(spec.dtype, order="C")
    return rng.uniform(0, 0.3, spec.shape).astype(spec.dtype)


def _is_picture(spec: TensorSpec) -> bool:
    return spec.dtype == "uint8" and spec.shape[3:] == (3,)


def _size(spec: TensorSpec) -> tuple[int, int]:
    height, width = spec.shape[1:3] if _is_picture(spec) else spec.shape[2:]
    return width, height
