"""Sends the package's Python logging to a node's logger, and so to /rosout."""

import logging

from rclpy.node import Node

QUIET_SECONDS = 30.0
MOST_COMPLAINTS = 100  # Different ones in that time. A broken driver can make each frame's differ.


class RosHandler(logging.Handler):
    """A camera can repeat a fault thirty times a second, so each complaint is passed on once in a while."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()
        self._recent: dict[str, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        # rclpy binds a severity to each line that logs, so these cannot be one call.
        if record.levelno < logging.WARNING:
            self._logger.info(text)
        elif self._is_news(text, record.created):
            if record.levelno < logging.ERROR:
                self._logger.warning(text)
            else:
                self._logger.error(text)

    def _is_news(self, text: str, now: float) -> bool:
        self._recent = {said: when for said, when in self._recent.items() if abs(now - when) < QUIET_SECONDS}
        if text in self._recent or len(self._recent) >= MOST_COMPLAINTS:
            return False
        self._recent[text] = now
        return True
