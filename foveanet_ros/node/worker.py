"""One camera's thread: from the newest message to its published results."""

import logging
import threading
import time
from typing import Any, NamedTuple

from foveanet_ros.errors import FoveaNetError, FrameError
from foveanet_ros.frame import Frame, Pixels
from foveanet_ros.media.encodings import decode
from foveanet_ros.node.governor import Governor
from foveanet_ros.node.health import Health
from foveanet_ros.node.mailbox import Mailbox
from foveanet_ros.node.outputs import BEFORE_REFINING, Outputs
from foveanet_ros.node.parameters import NodeSettings
from foveanet_ros.node.picture_check import PictureCheck
from foveanet_ros.result import Output, Result
from foveanet_ros.ros.messages import make
from foveanet_ros.runtime import heap
from foveanet_ros.segmenter import Segmenter, Stream
from foveanet_ros.settings import Mode
from foveanet_ros.topics import Segmented

logger = logging.getLogger(__name__)


class Arrival(NamedTuple):
    message: Any
    arrived: float  # By time.monotonic, as all durations here, since ROS time may stop or jump.
    settings: NodeSettings
    aim: tuple[float, float] | None
    episode: int  # Changes when the fovea must be found afresh, as when stamps jump back.
    activation: object  # Its results are sent only while this activation lasts.


class CameraThread(threading.Thread):
    def __init__(self, name: str, segmenter: Segmenter, ego_mask: Pixels | None, outputs: Outputs) -> None:
        super().__init__(name=name, daemon=True)
        self.mailbox: Mailbox[Arrival] = Mailbox()
        self.health = Health(name)
        self.picture_check = PictureCheck()
        self.governor: Governor | None = None  # In mode auto.
        self.mode: Mode | None = None  # Of the last mask.
        self.busy_since: float | None = None
        self._segmenter, self._ego_mask, self._outputs = segmenter, ego_mask, outputs
        self._stream: Stream | None = None
        self._prepared: object = None
        self._loaded: object = None
        self._episode = 0

    def run(self) -> None:
        while arrival := self.mailbox.take():
            self.busy_since = time.monotonic()
            try:
                self._serve(arrival)
            except FrameError as error:
                self.health.refuse(str(error))
            except Exception as error:  # Whatever it is, the other cameras and the next frame must go on.
                if arrival.activation is self._outputs.activation:
                    self.health.fail(str(error) if isinstance(error, FoveaNetError) else repr(error))
                self._close_stream()  # Its buffers may hold half of this frame.
            self.busy_since = None
        self._close_stream()

    def _serve(self, arrival: Arrival) -> None:
        frame = decode(arrival.message)
        engines = (frame.width, frame.height, arrival.settings.modes, arrival.settings.refine)
        if engines != self._prepared:
            # All at once, so that mode auto never has to wait for the fast path's engines when it is late.
            self._segmenter.prepare(frame.width, frame.height, arrival.settings)
            self._prepared = engines
            if time.monotonic() - arrival.arrived > 0.5:  # Engines were built, and a newer frame may have come.
                self.mailbox.put_back(arrival)
                return
        names = self._outputs.subscribed(arrival.activation)
        if wanted := self._outputs.needs(names, arrival.settings.refine):
            self._segment(arrival, frame, names, wanted)
            if engines != self._loaded:
                self._loaded = engines
                heap.trim()
        if "camera_info" in names:
            self._outputs.publish_calibration(arrival.activation, arrival.message.header, frame)
        self.picture_check.see(frame, time.monotonic())

    def _segment(self, arrival: Arrival, frame: Frame, names: list[str], wanted: set[Output]) -> None:
        unsent = list(names)

        def publish(result: Result, chosen: list[str]) -> None:
            segmented = Segmented(arrival.message.header, frame, result, self._segmenter.manifest, make)
            for name in chosen:
                self._outputs.publish(arrival.activation, name, segmented)
                unsent.remove(name)

        def publish_early(result: Result) -> None:
            publish(result, [name for name in names if name in BEFORE_REFINING])

        if self._stream is None:
            self._stream = self._segmenter.stream(self._ego_mask)
        if arrival.episode != self._episode:
            self._episode = arrival.episode
            self._stream.reset()
        on_mask = publish_early if Output.REFINED in wanted else None
        result = self._stream.segment(
            frame, wanted, mode=self._choose_mode(arrival.settings), aim=arrival.aim, on_mask=on_mask
        )
        publish(result, list(unsent))

        now = time.monotonic()
        self.mode = result.mode
        self.health.succeed(now - arrival.arrived)
        if self.governor:
            self.governor.record(result.seconds, now)

    def _choose_mode(self, settings: NodeSettings) -> Mode:
        if settings.mode != "auto":
            self.governor = None
            return settings.mode
        if self.governor is None or self.governor.deadline != settings.deadline:
            self.governor = Governor(settings.deadline)
        return self.governor.mode

    def _close_stream(self) -> None:
        stream, self._stream = self._stream, None
        try:
            if stream is not None:
                stream.close()
        except Exception as error:  # A GPU that has failed may refuse even this.
            logger.warning("%s: could not free its buffers: %r", self.name, error)
