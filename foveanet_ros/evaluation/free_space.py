"""Scores the costmap against a lidar, which needs no labels: tall cells must not be passable, and flat ones should."""

import logging
import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.batch.observer import Observer, RecordedCloud
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.evaluation.tables import Table
from foveanet_ros.ground.classes import LETHAL
from foveanet_ros.ground.cloud import Cloud
from foveanet_ros.ground.costmap import UNKNOWN, Costmap
from foveanet_ros.ground.fusion import CloudPairing
from foveanet_ros.ground.view import Ground
from foveanet_ros.media.recording import Unreadable
from foveanet_ros.observation import Observation
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.topics import COSTMAP

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
TALL, FLAT = 0.4, 0.1  # Metres above the ground, of a cell's highest point.
HEADROOM = 1.9  # Higher points are of branches and bridges.

Pair = tuple[Costmap, NDArray[np.float32]]  # A costmap, and the points of that moment in the base frame.


@dataclass(frozen=True)
class ScoredArea:
    """Metres ahead of the base frame and to each side, and degrees from its x."""

    near: float = 7.0
    far: float = 20.0
    side: float = 6.0
    angle: float = 31.0

    def holds(self, x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.bool_]:
        within_angle = np.abs(np.arctan2(y, x)) <= math.radians(self.angle)
        return np.asarray((x >= self.near) & (x <= self.far) & (np.abs(y) <= self.side) & within_angle)


def score(pairs: Iterable[Pair], area: ScoredArea) -> dict[str, Any]:
    counts = {kind: dict.fromkeys(("passable", "unknown", "occupied"), 0) for kind in ("tall", "flat")}
    clouds = 0
    for costmap, points in pairs:
        clouds += 1
        x, y, z = points[points[:, 2] < HEADROOM].T
        tops = np.full(costmap.cells.size + 1, np.nan, np.float32)  # The last takes what lies outside.
        np.fmax.at(tops, costmap.index(x, y), z)
        scored = area.holds(*costmap.centres()).reshape(-1)
        for kind, chosen in ("tall", tops[:-1] > TALL), ("flat", tops[:-1] <= FLAT):
            cells = costmap.cells.reshape(-1)[scored & chosen]
            counts[kind]["passable"] += int(((cells >= 0) & (cells < LETHAL)).sum())
            counts[kind]["unknown"] += int((cells == UNKNOWN).sum())
            counts[kind]["occupied"] += int((cells == LETHAL).sum())
    if not clouds:
        raise FoveaNetError("No cloud has a usable frame within --max-skew of its stamp, so there is nothing to score.")
    if not any(sum(kind.values()) for kind in counts.values()):
        raise FoveaNetError("No lidar point lies in the scored area. Choose another with --area.")
    return {"format_version": FORMAT_VERSION, "clouds": clouds, "area": asdict(area), "cells": counts}


def table(scores: dict[str, Any]) -> Table:
    rows: list[list[Any]] = []
    for kind, counts in scores["cells"].items():
        total = sum(counts.values())
        rows.append([kind, total, *(100 * count / total if total else None for count in counts.values())])
    title = f"The costmap against {scores['clouds']} lidar clouds"
    return Table(title, ["By the lidar", "Cells", "Passable %", "Unknown %", "Occupied %"], rows)


def pairs_of_frames(
    frames: Iterable[tuple[Observation, NDArray[np.float32]]], segmenter: Segmenter, ground: Ground
) -> Iterator[Pair]:
    """For one camera whose frames each come with their points."""
    stream = segmenter.stream()
    for observation, points in frames:
        result = stream.segment(observation, COSTMAP.needs & segmenter.model.outputs)
        yield ground.view(observation, result).costmap, points
    stream.close()


def pairs_of_recording(observer: Observer, segmenter: Segmenter, ground: Ground) -> Iterator[Pair]:
    """Each cloud with the costmap of all cameras' nearest frames."""
    streams = {camera: segmenter.stream() for camera in observer.recording.cameras}
    settings, transforms = ground.settings, observer.transforms
    pairing = CloudPairing(settings)

    def release(clouds: list[RecordedCloud], now: int) -> Iterator[Pair]:
        for recorded in clouds:
            pairing.add_cloud(Cloud(recorded.message), recorded.time)
        for cloud, views in pairing.ready(now):
            costmap = Costmap.unknown(settings)
            for view in views:
                motion = transforms.motion(settings.base_frame, settings.odom_frame, cloud.stamp, view.stamp)
                costmap = costmap.merged(view.costmap.moved(motion) if motion else view.costmap)
            if views:
                yield costmap, transforms.lookup(settings.base_frame, cloud.frame_id, cloud.stamp).apply(cloud.points())

    for observed in observer.frames():
        if isinstance(observed, Unreadable):
            log.warning("%s", observed)
            continue
        stamped, observation = observed.stamped, observed.observation
        view = None
        if observed.can_see and COSTMAP.applies_to(observation):
            result = streams[stamped.camera].segment(observation, COSTMAP.needs & segmenter.model.outputs)
            view = ground.view(observation, result)
        pairing.add_view(stamped.camera, stamped.stamp, view)
        yield from release(observed.clouds, stamped.time)
    yield from release(observer.last_clouds, sys.maxsize)
    for stream in streams.values():
        stream.close()
