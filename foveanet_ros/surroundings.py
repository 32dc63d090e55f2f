"""Makes the topics that all cameras share. The node and the bag writer both use it, each with its own clock."""

import sys
import threading
from collections.abc import Callable, Collection
from typing import Any

from foveanet_ros.errors import CalibrationError
from foveanet_ros.ground.cloud import POINT_CLOUD, Cloud, CloudError
from foveanet_ros.ground.fusion import CloudPairing, CostmapFusion, PairedCloud, StampedCostmap
from foveanet_ros.ground.messages import cloud_fields, costmap_fields
from foveanet_ros.ground.settings import GroundSettings
from foveanet_ros.ground.transforms import TransformTree
from foveanet_ros.ground.view import GroundView
from foveanet_ros.message_fields import Make, header_message
from foveanet_ros.topics import COSTMAP, POINTS, Topic


class Surroundings:
    """Each camera's thread may add frames. One thread calls `tick`. `now` is in nanoseconds, and never goes back."""

    def __init__(
        self, settings: GroundSettings, transforms: TransformTree, make: Make, send: Callable[[Topic, Any], None]
    ) -> None:
        self.cloud_problem = ""  # Why the last cloud got no labels.
        self.clouds_labelled = self.clouds_unlabelled = 0
        self._settings, self._transforms = settings, transforms
        self._make, self._send = make, send
        self._costmaps = CostmapFusion(settings, transforms)
        self._costmaps_lock = threading.Lock()  # Held while sending too, so that an older map never follows a newer.
        self._pairing = CloudPairing(settings)
        self._pairing_lock = threading.Lock()

    def expect(self, camera: str, stamp: int) -> None:
        """A frame has come. Clouds of its time wait until it, or a later one, is added or lost."""
        with self._pairing_lock:
            self._pairing.expect(camera, stamp)

    def lose(self, camera: str, stamp: int) -> None:
        with self._pairing_lock:
            self._pairing.add_view(camera, stamp, None)

    def add_frame(self, camera: str, stamp: int, view: GroundView | None, topics: Collection[Topic], now: int) -> None:
        """`topics` are those that the frame is to serve. Without a view, as when blinded, it serves them nothing."""
        if COSTMAP in topics:
            costmap = view.costmap if view else None
            with self._costmaps_lock:
                self._send_costmap(self._costmaps.add(camera, stamp, costmap, now))
        with self._pairing_lock:
            self._pairing.add_view(camera, stamp, view if POINTS in topics else None, mounted=POINTS in topics)

    def lags(self, camera: str) -> bool:
        """Whether it is left out of the costmap, since its stamps are behind the other cameras'."""
        return camera in self._costmaps.lagging

    def add_cloud(self, message: Any, now: int) -> None:
        try:
            cloud = Cloud(message)
        except CloudError as error:
            self._fail(str(error))
            return
        with self._pairing_lock:
            self._pairing.add_cloud(cloud, now)

    def tick(self, now: int) -> None:
        """Sends the clouds whose wait is over, and an unknown costmap if all cameras have fallen silent."""
        with self._costmaps_lock:
            if expired := self._costmaps.expire(now):
                self._send_costmap(expired)
        with self._pairing_lock:
            ready = list(self._pairing.ready(now))
        for paired in ready:
            self._send_cloud(paired)

    def flush(self) -> None:
        """Sends every cloud, since no more frames will come."""
        for paired in self._pairing.ready(now=sys.maxsize):
            self._send_cloud(paired)

    def _send_costmap(self, stamped: StampedCostmap) -> None:
        header = header_message(stamped.stamp, self._settings.base_frame, self._make)
        self._send(COSTMAP, self._make(COSTMAP.type, **costmap_fields(stamped.costmap, header, self._make)))

    def _send_cloud(self, paired: PairedCloud) -> None:
        if not self._pairing.has_mounted_camera:
            self._fail("No camera has given a frame with a calibration and a mount.")
            return
        try:
            labels = paired.labels(self._settings, self._transforms)
        except CalibrationError as error:
            self._fail(f"{error} Publish the lidar's mount.")
            return
        self._send(POINTS, self._make(POINT_CLOUD, **cloud_fields(paired.cloud, *labels, self._make)))
        if paired.views:
            self.cloud_problem = ""
            self.clouds_labelled += 1
        else:
            self._fail("No usable frame is within max_skew of the cloud's stamp. Check the cameras, and the clocks.")

    def _fail(self, problem: str) -> None:
        self.cloud_problem = problem
        self.clouds_unlabelled += 1
