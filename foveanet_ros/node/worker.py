"""One camera's thread: from the newest message to its published results."""

import logging
import threading
import time

from foveanet_ros.camera.upright import turned_size
from foveanet_ros.errors import DeviceLostError, FoveaNetError, FrameError
from foveanet_ros.frame import Frame, Pixels
from foveanet_ros.ground.view import GroundView
from foveanet_ros.manifest import AUTO
from foveanet_ros.media.ego_mask import check_ego_mask_fits
from foveanet_ros.media.encodings import decode
from foveanet_ros.media.picture_check import PictureCheck
from foveanet_ros.media.sensor_range import SensorRange
from foveanet_ros.message_fields import Segmented
from foveanet_ros.node.aim import Aim
from foveanet_ros.node.arrival import Arrival
from foveanet_ros.node.camera_ground import CameraGround
from foveanet_ros.node.governor import Governor
from foveanet_ros.node.health import Health
from foveanet_ros.node.mailbox import Mailbox
from foveanet_ros.node.outputs import Outputs
from foveanet_ros.node.parameters import NodeSettings
from foveanet_ros.observation import Observation
from foveanet_ros.result import Output, Result
from foveanet_ros.ros.messages import make
from foveanet_ros.runtime import heap
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.stream import Stream
from foveanet_ros.topics import TOPICS, Topic, outputs_for

logger = logging.getLogger(__name__)


class CameraThread(threading.Thread):
    def __init__(
        self, name: str, segmenter: Segmenter, ego_mask: Pixels | None, outputs: Outputs, aim: Aim, ground: CameraGround
    ) -> None:
        super().__init__(name=name, daemon=True)
        self.mailbox: Mailbox[Arrival] = Mailbox()
        self.health = Health(name)
        self.picture_check = PictureCheck(ego_mask)
        self.governor: Governor | None = None  # In mode auto.
        self.mode: str | None = None  # Of the last mask.
        self.busy_since: float | None = None
        self.fatal_error: DeviceLostError | None = None  # It ends this thread, and must end the process.
        self._segmenter = segmenter
        self._ego_mask = ego_mask
        self._outputs = outputs
        self._aim = aim
        self._ground = ground
        self._sensor = SensorRange()
        self._stream: Stream | None = None
        self._prepared: object = None
        self._loaded: object = None  # The size and settings for which the stream holds all its engines.
        self._activation: object = None

    def run(self) -> None:
        while arrival := self.mailbox.take():
            self.busy_since = time.monotonic()
            try:
                self._serve(arrival)
            except FrameError as error:
                self.health.refuse(str(error))
                self._ground.lose(arrival)
            except DeviceLostError as error:
                self.fatal_error = error
                break
            except Exception as error:  # Whatever else it is, the other cameras and the next frame must go on.
                if arrival.activation is self._outputs.activation:
                    self.health.fail(str(error) if isinstance(error, FoveaNetError) else repr(error))
                self._close_stream()  # Its buffers may hold half of this frame.
                self._ground.lose(arrival)
            self.busy_since = None
        self._close_stream()

    def _serve(self, arrival: Arrival) -> None:
        frame = arrival.picture.frame() if arrival.picture else decode(arrival.message, self._sensor)
        check_ego_mask_fits(self._ego_mask, frame)
        observation = self._ground.observe(arrival, frame)
        size = turned_size((frame.width, frame.height), observation.turn)
        engines = (size, arrival.settings.mode, arrival.settings.refine)
        if engines != self._prepared:
            # All at once, so that mode auto never has to wait for the fast path's engines when it is late.
            self._segmenter.prepare(*size, arrival.settings)
            self._prepared = engines
            if time.monotonic() - arrival.arrived > 0.5:  # Engines were built, and a newer frame may have come.
                self.mailbox.put_back(arrival)
                return
        if engines != self._loaded:
            self._load(arrival, observation)
            self._loaded = engines
        observation, topics = self._ground.choose(observation, self._outputs.subscribed(arrival.activation))
        wanted = outputs_for(topics, arrival.settings.refine) & self._segmenter.model.outputs
        steers = any(topic.uses_ground for topic in topics)
        if steers:  # Only then must the look come first, and delay the masks.
            self._look_at(arrival, frame)
        result = self._segment(arrival, observation, topics, wanted)
        if wanted:
            self._record(arrival, result)
        if not steers:
            self._look_at(arrival, frame)

    def _load(self, arrival: Arrival, observation: Observation) -> None:
        """All that a subscriber may ask for, so that a new one never makes the others wait."""
        stream, settings = self._stream_for(arrival), arrival.settings
        outputs = outputs_for(TOPICS.values(), settings.refine) & self._segmenter.model.outputs
        for mode in self._segmenter.manifest.modes_for(settings.mode):
            stream.load(observation, outputs, mode)
        heap.trim()

    def _look_at(self, arrival: Arrival, frame: Frame) -> None:
        self.picture_check.see(frame, time.monotonic(), is_video=arrival.picture is not None)

    def _segment(self, arrival: Arrival, observation: Observation, topics: list[Topic], wanted: set[Output]) -> Result:
        own = [topic for topic in topics if topic.fields]
        can_see = self.picture_check.can_see(arrival.settings.warn_after) and not arrival.is_stale

        def publish(result: Result, chosen: list[Topic], view: GroundView | None = None) -> None:
            segmented = Segmented(observation, result, self._segmenter.manifest, make, view)
            for topic in chosen:
                self._outputs.publish(arrival.activation, topic, segmented)

        def publish_early(result: Result) -> None:
            publish(result, [topic for topic in own if topic.early and not topic.uses_ground])
            view = self._ground.view(observation, result, can_see)
            self._ground.share(arrival, view, topics)
            publish(result, [topic for topic in own if topic.uses_ground], view)

        refines = Output.REFINED in wanted
        stream = self._stream_for(arrival)
        if stream.jumps_back(observation):
            self._aim.release(until=arrival.arrived)  # It was meant for another scene.
        result = stream.segment(
            observation,
            wanted,
            mode=self._choose_mode(arrival.settings),
            aim=self._aim.point(arrival.arrived, arrival.settings.aim_timeout),
            on_mask=publish_early if refines else None,
        )
        if not refines:
            publish_early(result)
        publish(result, [topic for topic in own if not topic.early])
        return result

    def _record(self, arrival: Arrival, result: Result) -> None:
        now = time.monotonic()
        self.mode = result.mode
        self.health.succeed(now - arrival.arrived)
        if self.governor:
            self.governor.record(result.seconds, now)

    def _stream_for(self, arrival: Arrival) -> Stream:
        if self._stream is None:
            self._stream = self._segmenter.stream(self._ego_mask)
        if arrival.activation is not self._activation:
            self._activation = arrival.activation
            self._stream.reset()
        return self._stream

    def _choose_mode(self, settings: NodeSettings) -> str:
        if settings.mode != AUTO:
            self.governor = None
            return settings.mode
        if self.governor is None or self.governor.deadline != settings.deadline:
            self.governor = Governor(self._segmenter.manifest.modes_for(AUTO), settings.deadline)
        return self.governor.mode

    def _close_stream(self) -> None:
        stream, self._stream, self._loaded = self._stream, None, None
        try:
            if stream is not None:
                stream.close()
        except Exception as error:  # A GPU that has failed may refuse even this.
            logger.warning("%s: could not free its buffers: %r", self.name, error)
