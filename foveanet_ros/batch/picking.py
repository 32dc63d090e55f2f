"""Picks the frames that are most worth labelling: those of which the model is least sure, and unlike each other."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foveanet_ros.batch.cameras import assign_ego_masks, camera_names
from foveanet_ros.datasets.drawn.writers import Proposal
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Pixels
from foveanet_ros.media.blindness import blindness
from foveanet_ros.media.ego_mask import check_ego_mask_fits
from foveanet_ros.media.recording import Recording
from foveanet_ros.media.sampling import spread_frames
from foveanet_ros.result import IGNORED, Output
from foveanet_ros.segmenter import Segmenter

logger = logging.getLogger(__name__)

CANDIDATES = 10  # For each frame that is wanted.
THUMBNAIL = 24, 16
SAME_VIEW = 0.01  # Frames that are no farther apart differ only by noise.


@dataclass(frozen=True)
class Candidate:
    proposal: Proposal
    doubt: float
    looks: NDArray[np.float32]  # Of the picture and of the classes in it.


def pick_frames(
    segmenter: Segmenter, recordings: Sequence[Recording], ego_masks: Mapping[str, Pixels], wanted: int, folder: Path
) -> list[Proposal]:
    """Their images are left in `folder`, named by input, camera and place."""
    folder.mkdir()
    each = math.ceil(CANDIDATES * wanted / sum(len(recording.cameras) for recording in recordings))
    candidates: list[Candidate] = []
    for number, recording in enumerate(recordings, 1):
        drive = re.sub(r"\W+", "_", f"{number}_{recording.path.resolve().stem[:60]}")
        found = list(_candidates(segmenter, recording, ego_masks, each, folder / drive))
        if not found:
            raise FoveaNetError(f"{recording.path} has no frame that can be read and shows a scene. Leave it out.")
        candidates += found
    doubts = np.array([candidate.doubt for candidate in candidates])
    chosen = set(choose(doubts, np.array([candidate.looks for candidate in candidates]), wanted))
    if len(chosen) < wanted:
        logger.warning("Only %d frames differ from each other", len(chosen))
    for index, candidate in enumerate(candidates):
        if index not in chosen:
            candidate.proposal.image.unlink()
    return [candidates[index].proposal for index in sorted(chosen)]


def choose(doubts: NDArray[np.floating], looks: NDArray[np.floating], wanted: int) -> list[int]:
    """One by one, the frame whose doubt times its distance from the nearest chosen one is greatest."""
    chosen = [int(doubts.argmax())]
    distances = np.full(len(doubts), np.inf)
    while len(chosen) < wanted:
        distances = np.minimum(distances, np.linalg.norm(looks - looks[chosen[-1]], axis=1))
        if distances.max() <= SAME_VIEW:
            break
        chosen.append(int(np.where(distances > SAME_VIEW, doubts * distances, -1).argmax()))
    return chosen


def _candidates(
    segmenter: Segmenter, recording: Recording, ego_masks: Mapping[str, Pixels], each: int, prefix: Path
) -> Iterator[Candidate]:
    names, own_masks = camera_names(list(recording.cameras), {}), assign_ego_masks(ego_masks, recording, {})
    streams = {camera: segmenter.stream(ego_mask) for camera, ego_mask in own_masks.items()}
    with ExitStack() as stack:
        for stream in streams.values():
            stack.enter_context(closing(stream))
        for stamped in spread_frames(recording, each):
            frame, stream = stamped.frame, streams[stamped.camera]
            check_ego_mask_fits(own_masks[stamped.camera], frame)
            if blindness(frame, own_masks[stamped.camera]):  # The model doubts it, but nobody could label it.
                continue
            stream.reset()
            result, image = stream.segment(frame, {Output.MASK, Output.CONFIDENCE}), frame.rgb()
            path = prefix.with_name(f"{prefix.name}_{names[stamped.camera]}_{stamped.index:06}.jpg")
            Image.fromarray(image).save(path, quality=95)
            mask = result.best_mask
            yield Candidate(Proposal.of(path, mask), _doubt(mask, result.confidence), _looks(image, mask))


def _doubt(mask: Pixels, confidence: Pixels | None) -> float:
    """A class counts by the root of its area, so that road and sky do not drown the small ones."""
    if confidence is None:
        return 1.0
    areas = np.bincount(mask.ravel(), minlength=IGNORED + 1)[:IGNORED]
    unsure = np.bincount(mask.ravel(), 1 - confidence.ravel() / 255, IGNORED + 1)[:IGNORED]
    return float((unsure / np.sqrt(areas.clip(1))).sum() / np.sqrt(areas).sum())


def _looks(image: Pixels, mask: Pixels) -> NDArray[np.float32]:
    thumbnail = cv2.resize(image, THUMBNAIL, interpolation=cv2.INTER_AREA).ravel() / 255
    shares = np.bincount(mask.ravel(), minlength=IGNORED + 1) / mask.size
    return np.concatenate([thumbnail / math.sqrt(thumbnail.size), np.sqrt(shares) / 4]).astype(np.float32)
