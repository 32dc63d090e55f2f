"""Notices a camera that sends frames but is frozen or blinded."""

import numpy as np

from foveanet_ros.frame import Frame, Pixels

LOOK_PERIOD = 0.25  # Seconds between looks at the brightness, which may need the frame converted.
FROZEN_FRAMES = 3


class PictureCheck:
    def __init__(self) -> None:
        self._sample = b""
        self._repeats = 0
        self._blindness = ""
        self._seen = self._changed = self._looked = self._sighted = -np.inf

    def see(self, frame: Frame, now: float) -> None:
        # A live sensor's noise changes some of these pixels even when the scene stands still.
        sample = _thin(frame.pixels).tobytes()
        if sample == self._sample:
            self._repeats += 1
        else:
            self._sample, self._repeats, self._changed = sample, 0, now
        if now - self._looked >= LOOK_PERIOD:
            self._looked = now
            blindness = _blindness(frame)
            if not self._blindness:
                self._sighted = now
            self._blindness = blindness
        self._seen = now

    def warning(self, patience: float) -> str:
        """What has been wrong for `patience` seconds, if anything."""
        if self._blindness:
            return f"The camera is blinded: {self._blindness}" if self._seen - self._sighted >= patience else ""
        if self._repeats >= FROZEN_FRAMES and self._seen - self._changed >= patience:
            return "The picture is frozen: the driver repeats one frame. Check the camera's link, and restart it."
        return ""


def _thin(pixels: Pixels) -> Pixels:
    step = max(pixels.shape[:2]) // 64 + 1
    return pixels[::step, ::step]


def _blindness(frame: Frame) -> str:
    colors = frame.pixels if frame.pixels.shape[2] >= 3 else frame.rgb()
    grey = _thin(colors)[..., :3].mean(axis=2)
    darkest, low, brightest = np.percentile(grey, (1, 15, 99))
    if brightest < 16:
        return "the picture is black. The lens is covered, or the exposure is too short."
    if low > 240:
        return "the picture is white. The sun or a lamp shines into it, or the exposure is too long."
    if brightest - darkest < 16:
        return "the picture has no contrast. The lens is fogged, dirty or blocked."
    return ""
