"""One camera's part in the ground's topics. Its worker calls all of this but `warning` and `needs_tf`."""

import time

from foveanet_ros.frame import Frame
from foveanet_ros.ground.mount import Mount, MountSettings
from foveanet_ros.ground.view import GroundView
from foveanet_ros.node.arrival import Arrival
from foveanet_ros.node.shared_topics import SharedTopics
from foveanet_ros.node.sky_check import SkyCheck
from foveanet_ros.observation import Observation
from foveanet_ros.result import Result
from foveanet_ros.topics import Topic

_LAGGING = "The costmap leaves this camera out: its stamps are over `ground.timeout` behind another's. Use one clock."


class CameraGround:
    def __init__(self, name: str, topic: str, settings: MountSettings, shared: SharedTopics) -> None:
        self._name, self._shared = name, shared
        self._mount = Mount(settings, topic, shared.ground.settings.base_frame, shared.transforms.tree)
        self._sky = SkyCheck(shared.ground.classes)
        self._frame_id: str | None = None
        self._lacking = ""

    @property
    def needs_tf(self) -> bool:
        return self._mount.needs_tf(self._frame_id or "")

    def observe(self, arrival: Arrival, frame: Frame) -> Observation:
        self._frame_id = arrival.frame_id
        return self._mount.observe(frame, arrival.stamp, arrival.frame_id, arrival.camera)

    def choose(self, observation: Observation, own: list[Topic]) -> tuple[Observation, list[Topic]]:
        """Of the camera's own subscribed topics and the shared ones, those that this frame can serve."""
        topics = [*own, *self._shared.subscribed()]
        if any(topic.uses_ground for topic in topics):
            observation = self._mount.verified(observation, self._shared.ground)
        lacking = [topic.name for topic in topics if topic.needs_mount and not topic.applies_to(observation)]
        self._lacking = f"No {', '.join(lacking)} from this camera. {self._mount.missing}" if lacking else ""
        return observation, [topic for topic in topics if topic.applies_to(observation)]

    def view(self, observation: Observation, result: Result, can_see: bool) -> GroundView | None:
        if result.mask is None:
            return None
        self._sky.see(result.mask, observation.turn, time.monotonic())
        return self._shared.ground.view(observation, result) if can_see else None

    def share(self, arrival: Arrival, view: GroundView | None, topics: list[Topic]) -> None:
        self._shared.add_frame(self._name, arrival.stamp, view, topics)

    def lose(self, arrival: Arrival) -> None:
        self._shared.lose(self._name, arrival.stamp)

    def warning(self) -> str:
        lag = _LAGGING if self._shared.lags(self._name) else ""
        return " ".join(filter(None, (self._sky.warning(), self._lacking, lag)))
