"""One camera as the executor sees it: its subscriptions, its worker and its diagnostics."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PointStamped
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo

from foveanet_ros.camera.calibration import CameraModel
from foveanet_ros.manifest import AUTO
from foveanet_ros.media.codecs.messages import COMPRESSED_VIDEO, FFMPEG_PACKET, header_of, is_video
from foveanet_ros.media.ego_mask import read_ego_mask
from foveanet_ros.node.aim import Aim
from foveanet_ros.node.arrival import Arrival
from foveanet_ros.node.camera_ground import CameraGround
from foveanet_ros.node.clock import PolledClock
from foveanet_ros.node.frame_age import FrameAge
from foveanet_ros.node.inputs import Input
from foveanet_ros.node.outputs import Outputs
from foveanet_ros.node.parameters import Parameters
from foveanet_ros.node.shared_topics import SharedTopics
from foveanet_ros.node.video import VideoThread
from foveanet_ros.node.worker import CameraThread
from foveanet_ros.observation import SECOND
from foveanet_ros.ros.messages import is_installed
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.topics import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, TOPICS, camera_info_topic

# The type on each topic that image_transport adds below a camera's own.
TRANSPORTS = {
    "compressed": COMPRESSED_IMAGE,
    "zstd": COMPRESSED_IMAGE,
    "ffmpeg": FFMPEG_PACKET,
    "foxglove": COMPRESSED_VIDEO,
}


class Camera:
    def __init__(
        self,
        node: Node,
        name: str,
        parameters: Parameters,
        segmenter: Segmenter,
        clock: PolledClock,
        shared: SharedTopics,
    ) -> None:
        self._name, self._parameters, self._backend = name, parameters, segmenter.backend
        self._status_name = f"{node.get_fully_qualified_name().lstrip('/')}: {name}"
        self._aim = Aim()
        self._calibration: CameraModel | None = None
        self._clock, self._shared = clock, shared
        self._age = FrameAge()
        self._heard = self._first_frame_due = 0.0

        chosen = parameters.cameras[name]
        topic = node.resolve_topic_name(chosen.topic)
        transport = topic.rpartition("/")[2]
        likeliest = TRANSPORTS[transport] if transport in TRANSPORTS and is_installed(TRANSPORTS[transport]) else IMAGE
        types = list(dict.fromkeys([likeliest, IMAGE, *TRANSPORTS.values()]))
        self._frames = Input(node, chosen.topic, types, self._on_frame)
        self._inputs = (
            self._frames,
            Input(node, camera_info_topic(topic), [CAMERA_INFO], self._on_calibration),
            Input(node, f"~/{name}/aim", ["geometry_msgs/msg/PointStamped"], self._on_aim),
        )
        ego_mask = None if chosen.ego_mask is None else read_ego_mask(chosen.ego_mask)
        self._outputs = Outputs(node, name, [topic for topic in TOPICS.values() if shared.serves(topic)])
        self.ground = CameraGround(name, topic, chosen.mount, shared)
        self.worker = CameraThread(name, segmenter, ego_mask, self._outputs, self._aim, self.ground)
        self.worker.start()
        self._video = VideoThread(name, self.worker.mailbox, self.worker.health)

    def activate(self) -> None:
        self._heard = self._first_frame_due = time.monotonic() + self._parameters.settings.startup_grace
        self._age = FrameAge()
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
        self._video.close()
        self.worker.mailbox.close()
        self._outputs.close()

    @property
    def is_silent(self) -> bool:
        """No picture has come for `warn_after`."""
        last = max(self.worker.picture_check.seen, self._first_frame_due)
        return time.monotonic() - last > self._parameters.settings.warn_after

    @property
    def is_stale(self) -> bool:
        """The newest frame was older than `max_age` when it arrived."""
        return (self._age.seconds or 0.0) > self._parameters.settings.max_age

    def status(self) -> DiagnosticStatus:
        worker, settings, age = self.worker, self._parameters.settings, self._age.seconds
        facts = {
            "frames dropped": str(worker.mailbox.dropped),
            "frame age (ms)": "" if age is None else f"{age * 1e3:.1f}",
            "mode": f"auto ({worker.mode})" if settings.mode == AUTO and worker.mode else settings.mode,
            "backend": self._backend,
        }
        status = worker.health.report(self._warning(settings.warn_after), facts)
        status.name, status.hardware_id = self._status_name, self._frames.topic
        return status

    def _warning(self, patience: float) -> str:
        now, busy_since, governor = time.monotonic(), self.worker.busy_since, self.worker.governor
        if now - self._heard > patience:
            return f"No frames on {self._frames.topic}: {self._frames.why_silent()}"
        if busy_since is not None and now - busy_since > patience:
            return f"One frame has taken over {patience:g} s: engines are building, or the computer is overloaded."
        if self.is_silent and (reason := self._video.waiting_for):
            return f"The video gives no pictures. {reason}"
        troubles = self._age.warning(patience), self.worker.picture_check.warning(patience), self.ground.warning()
        if trouble := " ".join(filter(None, troubles)):
            return trouble
        if governor and governor.is_at_fastest and governor.late:
            return "Even the fast path misses the deadline. Raise `deadline`, or turn `refine` off."
        return ""

    def _on_frame(self, message: Any) -> None:
        self._heard, settings = time.monotonic(), self._parameters.settings
        time_taken, frame_id = header_of(message)
        stamp = time_taken.sec * SECOND + time_taken.nanosec
        self._age.see(stamp, self._clock.now(), self._clock.is_simulated, settings.max_age, self._heard)
        self._shared.expect(self._name, stamp)
        activation = self._outputs.activation
        arrival = Arrival(message, stamp, frame_id, self._heard, settings, self._calibration, activation, self.is_stale)
        self.worker.health.counts["frames received"] += 1
        if is_video(message):
            self._video.put(arrival)
        else:
            self.worker.mailbox.put(arrival)

    def _on_calibration(self, message: CameraInfo) -> None:
        self._calibration = CameraModel.from_message(message)

    def _on_aim(self, message: PointStamped) -> None:
        self._aim.set(message.point.x, message.point.y)
