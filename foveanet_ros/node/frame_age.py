"""How old a camera's frames are when they arrive, by their stamps."""

from foveanet_ros.observation import SECOND

# Seconds. A stamp further off is no delay: it is from a recording, or counts from the camera's start.
OTHER_CLOCK = 24 * 3600.0


class FrameAge:
    def __init__(self) -> None:
        self.seconds: float | None = None  # Of the newest frame. None if stamp and clock cannot be compared.
        self._untimely_for = 0.0
        self._untimely_since: float | None = None

    def see(self, stamp: int, clock: int, is_simulated: bool, limit: float, now: float) -> None:
        """`stamp` and `clock` are ROS time in nanoseconds. `now` is steady time in seconds."""
        age = (clock - stamp) / SECOND
        if not (stamp and clock) or abs(age) > OTHER_CLOCK:
            self.seconds = None
        else:
            self.seconds = max(age, 0.0) if is_simulated else age  # /clock comes in steps, so frames overtake it.
        if self.seconds is None or abs(self.seconds) <= limit:
            self._untimely_since = None
        elif self._untimely_since is None:
            self._untimely_since = now
        self._untimely_for = 0.0 if self._untimely_since is None else now - self._untimely_since

    def warning(self, patience: float) -> str:
        """What has been wrong for `patience` seconds, if anything. It has no figure, so that the log says it once."""
        if self.seconds is None or self._untimely_for < patience:
            return ""
        if self.seconds < 0:
            return "Frames are stamped in the future. Synchronise the camera's clock with this computer's."
        return (
            "Frames arrive older than `max_age`. The driver or the network queues them, the camera's clock is behind, "
            "or a recording plays without `use_sim_time`."
        )
