"""Scores what lies on the road: obstacles, and lane markings. Scores are percentages, or None if undefined."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.evaluation.metrics import Scores, percent
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import OBSTACLE, Manifest, SemanticClass
from foveanet_ros.result import IGNORED, PAINTED

MIN_OBSTACLE_PIXELS = 100
MIN_ALARM_PIXELS = 16


def with_obstacle(classes: Sequence[SemanticClass]) -> Sequence[SemanticClass]:
    """The classes in which to read labels that have obstacles."""
    return classes if any(entry.name == OBSTACLE.name for entry in classes) else (*classes, OBSTACLE)


class ObstacleTally:
    """Adds up one method's masks. A model without the obstacle class is scored by what it does not call ground."""

    def __init__(self, manifest: Manifest) -> None:
        self._ground = manifest.ground
        self._road = [n for n, entry in enumerate(manifest.classes) if entry.name == "road"] or self._ground
        self._obstacle_id = [entry.name for entry in with_obstacle(manifest.classes)].index(OBSTACLE.name)
        self._has_class = self._obstacle_id < len(manifest.classes)
        self._obstacles = self._found = 0
        self._road_pixels = self._blocked_pixels = 0
        self._frames = self._alarms = 0

    def add(self, labels: Pixels, mask: Pixels) -> None:
        is_blocked = ~np.isin(mask, self._ground)
        is_road = np.isin(labels, self._road)
        is_obstacle = (labels == self._obstacle_id) & (labels != IGNORED)
        areas, blocked_areas = _region_overlaps(is_obstacle, is_blocked)
        counted = areas >= MIN_OBSTACLE_PIXELS
        self._obstacles += int(counted.sum())
        self._found += int((counted & (2 * blocked_areas > areas)).sum())
        self._road_pixels += int(is_road.sum())
        self._blocked_pixels += int((is_road & is_blocked).sum())

        is_called = mask == self._obstacle_id
        _, on_road = _region_overlaps(is_called, is_road)
        _, on_obstacle = _region_overlaps(is_called, is_obstacle)
        self._frames += 1
        self._alarms += bool(((on_road >= MIN_ALARM_PIXELS) & (on_obstacle == 0)).any())

    def scores(self) -> Scores:
        return {
            "obstacles": self._obstacles,
            "obstacles_found": percent(self._found, self._obstacles),
            "road_not_ground": percent(self._blocked_pixels, self._road_pixels),
            "false_obstacle_frames": percent(self._alarms, self._frames) if self._has_class else None,
        }


class MarkingTally:
    def __init__(self) -> None:
        self._shared = self._either = 0

    def add(self, truth: Pixels, labels: Pixels | None, markings: Pixels) -> None:
        """Pixels that `labels` leaves out do not count."""
        counts = np.ones(truth.shape, bool) if labels is None else labels != IGNORED
        is_paint, is_called = truth > 0, markings >= PAINTED
        self._shared += int((counts & is_paint & is_called).sum())
        self._either += int((counts & (is_paint | is_called)).sum())

    def scores(self) -> Scores:
        return {"markings_iou": percent(self._shared, self._either)}


def _region_overlaps(inside: NDArray[np.bool_], other: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each connected region of `inside`: its area, and how much of that `other` covers."""
    count, regions = cv2.connectedComponents(inside.view(np.uint8))
    numbers = np.asarray(regions, np.int32)
    return np.bincount(numbers[inside], minlength=count)[1:], np.bincount(numbers[inside & other], minlength=count)[1:]
