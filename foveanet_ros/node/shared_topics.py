"""The topics that all cameras share: the costmap and the labelled points, with the TF and the lidar that they need."""

import logging
import threading
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from rclpy.node import Node

from foveanet_ros.ground.cloud import POINT_CLOUD
from foveanet_ros.ground.view import NO_GROUND, Ground, GroundView
from foveanet_ros.loaded_model import Model
from foveanet_ros.node.inputs import Input
from foveanet_ros.node.outputs import Outputs
from foveanet_ros.node.parameters import Parameters
from foveanet_ros.node.transform_listener import TransformListener
from foveanet_ros.ros.messages import make
from foveanet_ros.surroundings import Surroundings
from foveanet_ros.topics import POINTS, SHARED_TOPICS, Topic

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.05


class SharedTopics:
    """A thread of its own labels the clouds, so that neither a camera nor the executor waits for that."""

    def __init__(self, node: Node, parameters: Parameters, model: Model) -> None:
        self.ground = Ground(model.manifest.classes, parameters.ground)
        self._model, self._parameters = model, parameters
        if not self.ground.has_ground:
            logger.info("It cannot serve costmap or scan, since %s", NO_GROUND)
        self._status_name = f"{node.get_fully_qualified_name().lstrip('/')}: {POINTS.name}"
        self._lidar = Input(node, parameters.settings.lidar_topic, [POINT_CLOUD], self._on_cloud)
        self._heard: float | None = None  # When the last cloud came. None while no one wants them labelled.
        self._outputs = Outputs(node, "", [topic for topic in SHARED_TOPICS.values() if self.serves(topic)])
        self.transforms = TransformListener(node)
        self._surroundings = self._new_surroundings()
        self._wake = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name=POINTS.name, daemon=True)
        self._thread.start()

    def serves(self, topic: Topic) -> bool:
        return topic.is_served_by(self._model.outputs) and (self.ground.has_ground or not topic.needs_free_space)

    def subscribed(self) -> list[Topic]:
        return self._outputs.subscribed(self._outputs.activation)

    def activate(self) -> None:
        self._outputs.activate()
        self._surroundings = self._new_surroundings()

    def follow(self, mounts_need_tf: bool) -> None:
        topics = self.subscribed()
        self.transforms.follow(needs_moving=mounts_need_tf or bool(topics))
        if POINTS in topics:
            self._heard = self._heard or time.monotonic()
            self._lidar.follow()
        else:
            self._heard = None
            self._lidar.close()

    def deactivate(self) -> None:
        self._outputs.deactivate()
        self.follow(mounts_need_tf=False)

    def close(self) -> None:
        self.deactivate()
        self._closed = True
        self._wake.set()
        self._thread.join()
        self.transforms.close()
        self._outputs.close()

    def expect(self, camera: str, stamp: int) -> None:
        """For the executor's thread, as a frame comes."""
        self.transforms.poll()
        self._surroundings.expect(camera, stamp)

    def add_frame(self, camera: str, stamp: int, view: GroundView | None, topics: list[Topic]) -> None:
        self._surroundings.add_frame(camera, stamp, view, topics, time.monotonic_ns())
        if POINTS in topics:
            self._wake.set()

    def lose(self, camera: str, stamp: int) -> None:
        self._surroundings.lose(camera, stamp)

    def lags(self, camera: str) -> bool:
        return self._surroundings.lags(camera)

    def statuses(self) -> list[DiagnosticStatus]:
        """One for the lidar, while its points have a subscriber."""
        if self._heard is None:
            return []
        surroundings = self._surroundings
        warning = surroundings.cloud_problem
        if time.monotonic() - self._heard > self._parameters.settings.warn_after:
            warning = f"No clouds on {self._lidar.topic}. Start the lidar's driver, or correct `lidar_topic`."
        if warning:
            logger.warning("%s: %s", POINTS.name, warning)
        counts = {"clouds labelled": surroundings.clouds_labelled, "clouds unlabelled": surroundings.clouds_unlabelled}
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if warning else DiagnosticStatus.OK,
            name=self._status_name,
            message=warning or "OK",
            hardware_id=self._lidar.topic,
            values=[KeyValue(key=key, value=str(count)) for key, count in counts.items()],
        )
        return [status]

    def _new_surroundings(self) -> Surroundings:
        """Nothing that one activation saw is sent in the next."""
        activation = self._outputs.activation

        def send(topic: Topic, message: Any) -> None:
            self._outputs.send(activation, topic, message)

        return Surroundings(self.ground.settings, self.transforms.tree, make, send)

    def _on_cloud(self, message: Any) -> None:
        self._heard = time.monotonic()
        self.transforms.poll()
        self._surroundings.add_cloud(message, time.monotonic_ns())
        self._wake.set()

    def _run(self) -> None:
        while not self._closed:
            self._wake.wait(TICK_SECONDS)
            self._wake.clear()
            try:
                self._surroundings.tick(time.monotonic_ns())
            except Exception as error:  # Whatever it is, a silent camera's cells must still expire.
                logger.error("Could not label a cloud: %r", error)
