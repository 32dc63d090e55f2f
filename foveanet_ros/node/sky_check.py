"""Notices a camera on its side or on its head. The model then finds no road, and is sure of it."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from foveanet_ros.camera.upright import turn_image
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import SemanticClass

LOOK_PERIOD = 0.25
LOOKS = 8
MIN_SKY = 0.01  # Of the frame.


class SkyCheck:
    def __init__(self, classes: Sequence[SemanticClass]) -> None:
        self._sky = [number for number, entry in enumerate(classes) if entry.category == "sky"]
        self._verdicts: deque[bool] = deque(maxlen=LOOKS)
        self._looked = -np.inf

    def see(self, mask: Pixels, rotation: int, now: float) -> None:
        if now - self._looked >= LOOK_PERIOD:
            self._looked = now
            step = max(mask.shape) // 64 + 1
            self._verdicts.append(self.is_turned(turn_image(np.ascontiguousarray(mask[::step, ::step]), rotation)))

    def is_turned(self, mask: Pixels) -> bool:
        """Whether there is sky, and it lies neither high in the frame nor along its top."""
        sky = np.isin(mask, self._sky)
        rows = np.nonzero(sky)[0]
        return bool(len(rows) >= MIN_SKY * mask.size and rows.mean() > 0.42 * len(mask) and sky[0].mean() < 0.7)

    def warning(self) -> str:
        if 2 * sum(self._verdicts.copy()) <= LOOKS:
            return ""
        return "The sky is not up, so the masks are wrong. Set the camera's `rotation`, or correct its mount in TF."
