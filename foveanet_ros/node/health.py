"""One camera's entry in /diagnostics. The executor and the camera's threads all write to it."""

import logging
import time
from collections import Counter, deque

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

logger = logging.getLogger(__name__)

Problem = tuple[bytes, str]  # A DiagnosticStatus level, and what to tell the user.
COUNTS = ("frames received", "frames segmented", "frames refused", "frames failed", "frames skipped")
REMEMBER_SECONDS = 3.0  # A bad frame shows in several reports, so that a monitor cannot miss it.
LATENCY_FRAMES = 300
_RATES = {"input rate (Hz)": "frames received", "output rate (Hz)": "frames segmented"}


class Health:
    def __init__(self, camera: str) -> None:
        self.counts = Counter(dict.fromkeys(COUNTS, 0))  # Each key has one writing thread.
        self._latencies: deque[float] = deque(maxlen=LATENCY_FRAMES)
        self._camera = camera
        self._mishaps: dict[str, tuple[float, Problem]] = {}
        self._history = deque([(time.monotonic(), self.counts.copy())], maxlen=3)

    def succeed(self, latency: float) -> None:
        self.counts["frames segmented"] += 1
        self._latencies.append(latency)

    def refuse(self, reason: str) -> None:
        self._lose("frames refused", (DiagnosticStatus.WARN, f"Refused a frame. {reason}"))

    def fail(self, reason: str) -> None:
        self._lose("frames failed", (DiagnosticStatus.ERROR, f"No mask for a frame. {reason}"))

    def skip(self, reason: str | None) -> None:
        """A video packet gave no picture. Without a reason, that is only counted."""
        if reason is None:
            self.counts["frames skipped"] += 1
        else:
            self._lose("frames skipped", (DiagnosticStatus.WARN, f"Skipped a frame. {reason}"))

    def report(self, warning: str, facts: dict[str, str]) -> DiagnosticStatus:
        now, counts = time.monotonic(), self.counts.copy()
        problems = [(DiagnosticStatus.WARN, warning)] if warning else []
        if problems:
            self._log(problems[0])
        problems += [problem for when, problem in self._mishaps.copy().values() if now - when < REMEMBER_SECONDS]
        problems.sort(key=lambda problem: problem[0], reverse=True)

        then, before = self._history[0]
        self._history.append((now, counts))
        values = {name: f"{(counts[key] - before[key]) / (now - then):.1f}" for name, key in _RATES.items()}
        values |= {name: str(count) for name, count in counts.items()}
        latencies = self._latencies.copy()
        for rank in (50, 90, 99):
            values[f"latency p{rank} (ms)"] = f"{np.percentile(latencies, rank) * 1e3:.2f}" if latencies else ""
        return DiagnosticStatus(
            level=problems[0][0] if problems else DiagnosticStatus.OK,
            message=" ".join(text for _, text in problems) or "OK",
            values=[KeyValue(key=key, value=value) for key, value in (values | facts).items()],
        )

    def _lose(self, count: str, problem: Problem) -> None:
        self.counts[count] += 1
        self._mishaps[count] = (time.monotonic(), problem)
        self._log(problem)

    def _log(self, problem: Problem) -> None:
        level, text = problem
        logger.log(logging.ERROR if level == DiagnosticStatus.ERROR else logging.WARNING, "%s: %s", self._camera, text)
