"""Where a planner has pointed one camera's fovea."""

import math
import time


class Aim:
    """The executor sets it, and the camera's thread reads it. Times are by `time.monotonic`."""

    def __init__(self) -> None:
        self._latest = (-math.inf, (0.0, 0.0))  # One value, so that it changes in one step.
        self._released = -math.inf

    def set(self, x: float, y: float) -> None:
        if math.isfinite(x) and math.isfinite(y):
            self._latest = (time.monotonic(), (x, y))
        else:
            self.release()

    def release(self, until: float | None = None) -> None:
        """Lets go of the aims that had come by then, or by now."""
        self._released = max(self._released, time.monotonic() if until is None else until)

    def point(self, now: float, timeout: float) -> tuple[float, float] | None:
        arrived, point = self._latest
        return point if arrived > self._released and now - arrived <= timeout else None
