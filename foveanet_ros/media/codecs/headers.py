"""What a packet's headers tell without decoding it.

FFmpeg hides a lost H.264 or AV1 packet, and paints the following pictures from the wrong references. Their
counters give the loss away.
"""

from enum import Enum, auto
from typing import Protocol

HEADER_BYTES = 32  # Enough for the fields that are read of a picture.
PARAMETER_BYTES = 1024


class Content(Enum):
    PICTURE = auto()
    PICTURE_AFTER_LOSS = auto()
    SECOND_FIELD = auto()  # Completes the previous packet's picture.
    PARAMETERS = auto()  # For the pictures that follow.


class Headers(Protocol):
    def __init__(self, extradata: bytes) -> None:
        """Takes what a file keeps apart from its packets."""

    def read(self, packet: bytes) -> Content:
        """Takes every packet in order. Raises EOFError if it is not of this codec, or is cut off in a header."""
