"""One camera as the executor sees it: its subscriptions, its worker and its diagnostics."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PointStamped
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo

from foveanet_ros.calibration import CameraModel
from foveanet_ros.media.ego_mask import read_ego_mask
from foveanet_ros.node.aim import Aim
from foveanet_ros.node.inputs import Input
from foveanet_ros.node.outputs import Outputs
from foveanet_ros.node.parameters import Parameters
from foveanet_ros.node.worker import Arrival, CameraThread
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.topics import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, TOPICS


class Camera:
    def __init__(self, node: Node, name: str, parameters: Parameters, segmenter: Segmenter) -> None:
        self._name, self._parameters, self._backend = name, parameters, segmenter.backend
        self._status_name = f"{node.get_fully_qualified_name().lstrip('/')}: {name}"
        self._aim = Aim()
        self._calibration: CameraModel | None = None
        self._heard = 0.0

        chosen = parameters.cameras[name]
        topic = node.resolve_topic_name(chosen.topic)
        types = (COMPRESSED_IMAGE, IMAGE) if topic.endswith("/compressed") else (IMAGE, COMPRESSED_IMAGE)
        folder = topic.removesuffix("/compressed").rpartition("/")[0]
        self._frames = Input(node, chosen.topic, types, self._on_frame)
        self._inputs = (
            self._frames,
            Input(node, f"{folder}/camera_info", [CAMERA_INFO], self._on_calibration),
            Input(node, f"~/{name}/aim", ["geometry_msgs/msg/PointStamped"], self._on_aim),
        )
        ego_mask = None if chosen.ego_mask is None else read_ego_mask(chosen.ego_mask)
        self._outputs = Outputs(
            node, name, [topic for topic in TOPICS.values() if topic.is_served_by(segmenter.model.outputs)]
        )
        self.worker = CameraThread(name, segmenter, ego_mask, self._outputs, self._aim)
        self.worker.start()

    def activate(self) -> None:
        self._heard = time.monotonic()
        self._outputs.activate()
        self.follow()

    def follow(self) -> None:
        for source in self._inputs:
            source.follow()

    def deactivate(self) -> None:
        for source in self._inputs:
            source.close()
        self._outputs.deactivate()
        self._aim.release()

    def close(self) -> None:
        """The worker ends when it is done with its frame."""
        self.deactivate()
        self.worker.mailbox.close()
        self._outputs.close()

    def status(self) -> DiagnosticStatus:
        worker, settings = self.worker, self._parameters.settings
        mode = f"auto ({worker.mode})" if settings.mode == "auto" and worker.mode else settings.mode
        facts = {"frames dropped": str(worker.mailbox.dropped), "mode": mode, "backend": self._backend}
        status = worker.health.report(self._warning(settings.warn_after), facts)
        status.name, status.hardware_id = self._status_name, self._frames.topic
        return status

    def _warning(self, patience: float) -> str:
        now, busy_since, governor = time.monotonic(), self.worker.busy_since, self.worker.governor
        if now - self._heard > patience:
            return f"No frames on {self._frames.topic}: {self._frames.why_silent()}"
        if busy_since is not None and now - busy_since > patience:
            return f"One frame has taken over {patience:g} s: engines are building, or the computer is overloaded."
        if trouble := self.worker.picture_check.warning(patience):
            return trouble
        if governor and governor.is_at_fastest and governor.late:
            return "Even the fast path misses the deadline. Raise `deadline`, or turn `refine` off."
        return ""

    def _on_frame(self, message: Any) -> None:
        self._heard = time.monotonic()
        self.worker.health.counts["frames received"] += 1
        self.worker.mailbox.put(
            Arrival(message, self._heard, self._parameters.settings, self._calibration, self._outputs.activation)
        )

    def _on_calibration(self, message: CameraInfo) -> None:
        self._calibration = CameraModel.from_message(message)

    def _on_aim(self, message: PointStamped) -> None:
        self._aim.set(message.point.x, message.point.y)
