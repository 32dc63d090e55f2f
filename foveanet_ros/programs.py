"""A stream's programs: one for each mode, at the camera's present size."""

from typing import NamedTuple

import cv2
import numpy as np

from foveanet_ros import geometry
from foveanet_ros.camera import upright
from foveanet_ros.camera.image_circle import ImageCircle
from foveanet_ros.frame import Pixels
from foveanet_ros.layout import Layout
from foveanet_ros.loaded_model import Model
from foveanet_ros.runtime.plan import Program, Requests, Runtime

STILL_SIZES = 8  # How many sizes of unrelated images stay loaded.


class Framing(NamedTuple):
    """All of a camera that its programs depend on. The size and the circle are of the upright frame."""

    width: int
    height: int
    rotation: int
    circle: ImageCircle | None

    def ignored(self, ego_mask: Pixels | None) -> Pixels | None:
        """The vehicle's own body and a fisheye's black corners."""
        body = None if ego_mask is None else upright.turn_image((ego_mask != 0).view(np.uint8), self.rotation)
        if self.circle is None:
            return body
        corners = self.circle.outside(self.width, self.height)
        if body is not None:
            corners[cv2.resize(body, (self.width, self.height), interpolation=cv2.INTER_NEAREST_EXACT) > 0] = 255
        return corners


class Programs:
    def __init__(self, model: Model, runtime: Runtime, ego_mask: Pixels | None) -> None:
        self._model, self._runtime, self._ego_mask = model, runtime, ego_mask
        self._loaded: dict[Framing, tuple[Layout, dict[str, Program]]] = {}  # The latest last.

    def load(self, framing: Framing, mode: str, requests: Requests, is_still: bool) -> tuple[Layout, Program]:
        """A camera that changes its size frees the old one's buffers. Among stills, a size soon comes again."""
        earlier = self._loaded.pop(framing, None)
        layout, by_mode = self._loaded[framing] = earlier or (self._model.layout(framing.width, framing.height), {})
        if mode not in by_mode:
            constants = geometry.ego_tensors(framing.ignored(self._ego_mask), layout)
            by_mode[mode] = self._runtime.program(self._model.plan(layout, mode), constants)
        for known in (), self._model.manifest.modes[mode].held:
            by_mode[mode].load(requests, known)
        self._keep(STILL_SIZES if is_still else 1)  # Only now, so that engines which both sizes use stay loaded.
        return layout, by_mode[mode]

    def latest(self, mode: str) -> Program:
        _, by_mode = next(reversed(self._loaded.values()))
        return by_mode[mode]

    def close(self) -> None:
        self._keep(0)

    def _keep(self, count: int) -> None:
        while len(self._loaded) > count:
            _, by_mode = self._loaded.pop(next(iter(self._loaded)))
            for program in by_mode.values():
                program.close()
