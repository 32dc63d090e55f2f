"""Picks the frames to label from bags, videos and folders of images."""

import logging
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from foveanet_ros.datasets.reader import Sample
from foveanet_ros.media.images import Images
from foveanet_ros.media.inputs import open_recording
from foveanet_ros.media.recording import Recording, Unreadable
from foveanet_ros.observation import SECOND
from foveanet_ros.training.labelling import Unlabelled

logger = logging.getLogger(__name__)


def open_drive(path: Path, topics: Collection[str], every: float) -> Iterator[Unlabelled]:
    """Every image of a folder; from a bag or a video, one frame of each camera in `every` seconds."""
    recording = open_recording(path, topics)
    return _pick(recording, 0 if isinstance(recording, Images) else every * SECOND)


def _pick(recording: Recording, interval: float) -> Iterator[Unlabelled]:
    taken: dict[str, int] = {}
    cameras = list(recording.cameras)
    for stamped in recording.frames():
        if isinstance(stamped, Unreadable):
            logger.warning("Skipped %s", stamped)
        elif stamped.camera not in taken or abs(stamped.time - taken[stamped.camera]) >= interval:
            taken[stamped.camera] = stamped.time
            camera = f"{cameras.index(stamped.camera)}_{re.sub(r'[^A-Za-z0-9]+', '_', stamped.camera).strip('_')}"
            yield Unlabelled(Sample(f"{camera}_{stamped.index:06}", stamped.frame.rgb()))
