"""Brings the cameras' views together in time. The node and the bag writer share it, each with a clock of its own.

`now` is in nanoseconds of that clock, which never goes back. Stamps are only ever compared with other stamps.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from foveanet_ros.frame import Pixels
from foveanet_ros.ground.cloud import Cloud
from foveanet_ros.ground.costmap import Costmap
from foveanet_ros.ground.settings import GroundSettings
from foveanet_ros.ground.transforms import TransformTree
from foveanet_ros.ground.view import GroundView
from foveanet_ros.observation import SECOND
from foveanet_ros.result import IGNORED

KEPT_VIEWS = 10  # Of each camera, for clouds that come late.
KEPT_CLOUDS = 32
FRAME_DELAY = SECOND // 5  # How much later than a cloud the frame that follows it may arrive.


class StampedCostmap(NamedTuple):
    stamp: int
    costmap: Costmap


class CostmapFusion:
    """One costmap from each camera's latest, as long as that is fresh."""

    def __init__(self, settings: GroundSettings, transforms: TransformTree) -> None:
        self.lagging: set[str] = set()  # Cameras that deliver, but whose stamps are behind the others'.
        self._settings, self._transforms = settings, transforms
        self._timeout = round(settings.timeout * SECOND)
        self._latest: dict[str, tuple[int, StampedCostmap]] = {}  # With when it came.
        self._last_given: tuple[int, int] | None = None  # When, and with which stamp.

    def add(self, camera: str, stamp: int, costmap: Costmap | None, now: int) -> StampedCostmap:
        """All that is known, at the latest stamp that goes into it. `costmap` is None if the camera cannot see."""
        previous = self._latest.pop(camera, None)
        if costmap:
            if previous and stamp < previous[1].stamp - self._timeout:  # Time has jumped back, for all cameras.
                self._latest.clear()
            self._latest[camera] = now, StampedCostmap(stamp, costmap)
        fresh = {name: part for name, (came, part) in self._latest.items() if now - came <= self._timeout}
        latest = max((part.stamp for part in fresh.values()), default=stamp)
        self.lagging = {name for name, part in fresh.items() if latest - part.stamp > self._timeout}
        parts = [part for name, part in fresh.items() if name not in self.lagging]

        merged = Costmap.unknown(self._settings)
        for part in parts:
            motion = self._transforms.motion(self._settings.base_frame, self._settings.odom_frame, part.stamp, latest)
            merged = merged.merged(part.costmap.moved(motion.inverse()) if motion else part.costmap)
        self._last_given = now, latest
        return StampedCostmap(latest, merged)

    def expire(self, now: int) -> StampedCostmap | None:
        """While no camera delivers, an unknown costmap once every `timeout`, since a planner keeps the last it got."""
        if self._last_given is None or now - self._last_given[0] <= self._timeout:
            return None
        stamp = self._last_given[1]
        # Not by the time that has passed, since a simulation may be paused, and TF would then have no such stamp.
        if self._latest:
            stamp += self._timeout
        self._latest.clear()
        self._last_given = now, stamp
        return StampedCostmap(stamp, Costmap.unknown(self._settings))


class PairedCloud(NamedTuple):
    """A cloud, and each camera's view that is nearest to it in time, if one is near."""

    cloud: Cloud
    views: list[GroundView]

    def labels(self, settings: GroundSettings, transforms: TransformTree) -> tuple[Pixels, Pixels]:
        """Each point's class and confidence, from the surest camera. Raises CalibrationError if TF lacks the lidar."""
        cloud = self.cloud
        mount = transforms.lookup(settings.base_frame, cloud.frame_id, cloud.stamp)
        class_ids, confidences = np.full(len(cloud), IGNORED, np.uint8), np.zeros(len(cloud), np.uint8)
        points = cloud.points()
        for view in self.views:
            motion = transforms.motion(settings.base_frame, settings.odom_frame, cloud.stamp, view.stamp)
            found, sureness = view.label(points, motion @ mount if motion else mount)
            surer = sureness > confidences
            np.copyto(class_ids, found, where=surer)
            np.maximum(confidences, sureness, out=confidences)
        return class_ids, confidences


@dataclass
class _Track:
    views: deque[GroundView] = field(default_factory=lambda: deque(maxlen=KEPT_VIEWS))
    under_way: list[int] = field(default_factory=list)  # The stamps of frames that have come and have no view yet.
    done: int | None = None  # The stamp of the last frame that was dealt with.


class CloudPairing:
    """Holds each cloud until every camera's nearest frame has been segmented, or is not going to be."""

    def __init__(self, settings: GroundSettings) -> None:
        self.has_mounted_camera = False
        self._max_skew = round(settings.max_skew * SECOND)
        self._tracks: dict[str, _Track] = {}
        self._clouds: deque[tuple[int, Cloud]] = deque()  # With when each came.

    def expect(self, camera: str, stamp: int) -> None:
        """A frame has come, and is being segmented."""
        track = self._tracks.setdefault(camera, _Track())
        track.under_way = [*track.under_way[-KEPT_CLOUDS:], stamp]

    def add_view(self, camera: str, stamp: int, view: GroundView | None, mounted: bool = False) -> None:
        """None for a frame that gave no view, though its camera may be calibrated and `mounted`."""
        self.has_mounted_camera |= mounted
        track = self._tracks.setdefault(camera, _Track())
        if stamp in track.under_way:  # Those before it were dropped.
            del track.under_way[: track.under_way.index(stamp) + 1]
        if track.done is not None and stamp < track.done - self._max_skew:  # Time has jumped back.
            track.views.clear()
        track.done = stamp
        if view:
            track.views.append(view)

    def add_cloud(self, cloud: Cloud, now: int) -> None:
        self._clouds.append((now, cloud))

    def ready(self, now: int) -> Iterator[PairedCloud]:
        """In the order of their coming."""
        while self._clouds:
            came, cloud = self._clouds[0]
            patient = now - came <= FRAME_DELAY
            awaited = any(self._awaits(track, cloud.stamp, patient) for track in self._tracks.values())
            if (awaited or (patient and not self._tracks)) and len(self._clouds) <= KEPT_CLOUDS:
                return
            self._clouds.popleft()
            views = (self._nearest(track, cloud.stamp) for track in self._tracks.values())
            yield PairedCloud(cloud, [view for view in views if view])

    def _awaits(self, track: _Track, stamp: int, patient: bool) -> bool:
        view = self._nearest(track, stamp)
        skew = abs(view.stamp - stamp) if view else self._max_skew + 1
        if any(abs(coming - stamp) < skew for coming in track.under_way):
            return True
        return patient and (track.done is None or track.done < stamp)

    def _nearest(self, track: _Track, stamp: int) -> GroundView | None:
        near = [view for view in track.views if abs(view.stamp - stamp) <= self._max_skew]
        return min(near, key=lambda view: abs(view.stamp - stamp), default=None)
