"""Notices a camera that sends frames but is frozen or blinded."""

import numpy as np

from foveanet_ros.frame import Frame, Pixels
from foveanet_ros.media.blindness import blindness

LOOK_PERIOD = 0.25  # Seconds between looks at the whole picture, which take milliseconds.
FROZEN_FRAMES = 3
PATIENCE = 2.0  # Seconds that a picture may stand still, unless the node is told otherwise.
SUDDEN_CHANGE = 24  # In mean brightness. It calls for a look at once.


class PictureCheck:
    def __init__(self, ego_mask: Pixels | None = None) -> None:
        self.seen = -np.inf  # When the last picture came.
        self._ego_mask = ego_mask
        self._sample = b""
        self._repeats = 0
        self._brightness = 0.0  # At the last look.
        self._blindness = ""
        self._changed = self._looked = self._sighted = -np.inf

    def see(self, frame: Frame, now: float, is_video: bool = False) -> None:
        # A live sensor's noise changes some of these pixels even when the scene stands still. Video codecs drop it.
        thin = np.ascontiguousarray(_thin(frame.pixels))
        sample, brightness = thin.tobytes(), float(thin.mean())
        if sample == self._sample and not is_video:
            self._repeats += 1
        else:
            self._sample, self._repeats, self._changed = sample, 0, now
        if now - self._looked >= LOOK_PERIOD or abs(brightness - self._brightness) > SUDDEN_CHANGE:
            self._looked, self._brightness = now, brightness
            if not self._blindness:
                self._sighted = now
            self._blindness = blindness(frame, self._ego_mask)
        self.seen = now

    def can_see(self, patience: float) -> bool:
        """Whether the last picture can be steered by. Blindness counts at once."""
        return not (self._blindness or self.warning(patience))

    def warning(self, patience: float) -> str:
        """What has been wrong for `patience` seconds, if anything."""
        if self._blindness:
            return f"The camera is blinded: {self._blindness}" if self.seen - self._sighted >= patience else ""
        if self._repeats >= FROZEN_FRAMES and self.seen - self._changed >= patience:
            return "The picture is frozen: the driver repeats one frame. Check the camera's link, and restart it."
        return ""


def _thin(pixels: Pixels) -> Pixels:
    step = max(pixels.shape[:2]) // 64 + 1
    return pixels[::step, ::step]
