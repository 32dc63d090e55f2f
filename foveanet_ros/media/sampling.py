"""Frames from all through a recording, for the commands that need only some."""

import logging
from collections import Counter
from collections.abc import Iterator

from tqdm import tqdm

from foveanet_ros.media.recording import Recording, StampedFrame, Unreadable

logger = logging.getLogger(__name__)


def spread_frames(recording: Recording, most: int) -> Iterator[StampedFrame]:
    """About `most` of each camera, evenly spaced. Damage is logged and passed over."""
    taken: Counter[str] = Counter()
    total = sum(recording.cameras.values())
    for stamped in tqdm(recording.frames(), recording.path.name, total, leave=False, unit="frame", disable=None):
        if isinstance(stamped, Unreadable):
            logger.warning("Skipped %s", stamped)
            continue
        length = max(recording.cameras[stamped.camera], stamped.index)  # A video may not know its own.
        if stamped.index * most >= taken[stamped.camera] * length:
            taken[stamped.camera] += 1
            yield stamped
