"""`mode: auto`: the most accurate mode that keeps the deadline."""

from collections import deque
from collections.abc import Sequence

WINDOW = 10  # Frames.
LATE_LIMIT = 3  # Late frames in the window. Fewer are a hiccup.
FIRST_WAIT = 2.0  # Seconds in a faster mode before the slower one is tried again.
LONGEST_WAIT = 32.0


class Governor:
    """Only running a slower mode shows whether it fits again.

    A trial that fails costs one late frame and doubles the wait for the next, so the mode does not flap.
    """

    def __init__(self, modes: Sequence[str], deadline: float) -> None:
        """`modes` run from the most accurate to the fastest."""
        self.deadline = deadline
        self._modes = modes
        self._level = 0
        self._late: deque[bool] = deque(maxlen=WINDOW)
        self._waits = [0.0] * len(modes)  # In each mode, before the one above it is tried.
        self._changed = 0.0

    @property
    def mode(self) -> str:
        return self._modes[self._level]

    @property
    def is_at_fastest(self) -> bool:
        return self._level == len(self._modes) - 1

    @property
    def late(self) -> bool:
        """Whether the current mode is missing the deadline."""
        return self._late.count(True) >= LATE_LIMIT

    def record(self, seconds: float, now: float) -> None:
        """Takes the time that a frame needed in the current mode."""
        self._late.append(seconds > self.deadline)
        held = now - self._changed
        if self.late and not self.is_at_fastest:
            self._change(self._level + 1, now, strikes=0)
            doubled = min(max(2 * self._waits[self._level], FIRST_WAIT), LONGEST_WAIT)
            self._waits[self._level] = FIRST_WAIT if held > LONGEST_WAIT else doubled
        elif self._level > 0 and held >= self._waits[self._level] and not self.late:
            self._change(self._level - 1, now, strikes=LATE_LIMIT - 1)

    def _change(self, level: int, now: float, strikes: int) -> None:
        self._level = level
        self._changed = now
        self._late = deque([True] * strikes, maxlen=WINDOW)
