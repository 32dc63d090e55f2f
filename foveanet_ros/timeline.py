"""A stream's time, from its frames' stamps."""

from foveanet_ros.observation import SECOND

# Stamps wobble, a clock is corrected, and two frames swap places. None of that makes another scene.
LARGEST_SLIP = SECOND // 4
USUAL_PERIOD = 1 / 15  # Seconds, for frames that have no stamp, or the same one as the last.


class Timeline:
    def __init__(self) -> None:
        self._latest: int | None = None
        self._seconds = 0.0

    def jumps_back(self, stamp: int | None) -> bool:
        return stamp is not None and self._latest is not None and stamp < self._latest - LARGEST_SLIP

    def advance(self, stamp: int | None) -> float:
        """The frame's time in seconds, on a clock that never runs backwards."""
        if stamp is None or self._latest is None or stamp == self._latest:
            self._seconds += USUAL_PERIOD
        else:
            self._seconds += max(stamp - self._latest, 0) / SECOND
        if stamp is not None:
            self._latest = stamp if self._latest is None else max(stamp, self._latest)
        return self._seconds
