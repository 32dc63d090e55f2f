"""`mode: auto`: the accurate path while it keeps the deadline, and the fast one while it does not."""

from collections import deque

from foveanet_ros.settings import Mode

WINDOW = 10  # Frames.
LATE_LIMIT = 3  # Late frames in the window. Fewer are a hiccup.
FIRST_WAIT = 2.0  # Seconds on the fast path before the accurate one is tried again.
LONGEST_WAIT = 32.0


class Governor:
    """Only running the accurate path shows whether it fits again.

    A trial that fails costs one late frame and doubles the wait for the next, so the mode does not flap.
    """

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self.mode: Mode = "accurate"
        self._late: deque[bool] = deque(maxlen=WINDOW)
        self._wait = 0.0
        self._changed = 0.0

    @property
    def late(self) -> bool:
        """Whether the current path is missing the deadline."""
        return self._late.count(True) >= LATE_LIMIT

    def record(self, seconds: float, now: float) -> None:
        """Takes the time that a frame needed on the current path."""
        self._late.append(seconds > self.deadline)
        held = now - self._changed
        if self.mode == "accurate" and self.late:
            self._wait = FIRST_WAIT if held > LONGEST_WAIT else min(max(2 * self._wait, FIRST_WAIT), LONGEST_WAIT)
            self._change("fast", now, strikes=0)
        elif self.mode == "fast" and held >= self._wait and not self.late:
            self._change("accurate", now, strikes=LATE_LIMIT - 1)

    def _change(self, mode: Mode, now: float, strikes: int) -> None:
        self.mode, self._changed = mode, now
        self._late = deque([True] * strikes, maxlen=WINDOW)
