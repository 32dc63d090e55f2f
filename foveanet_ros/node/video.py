"""The thread that decodes a camera which sends video."""

import threading
import time
from queue import SimpleQueue

from foveanet_ros.media.codecs.decoder import Decoded, Picture
from foveanet_ros.media.codecs.messages import PacketDecoder
from foveanet_ros.node.arrival import Arrival
from foveanet_ros.node.health import Health
from foveanet_ros.node.mailbox import Mailbox

LONGEST_WAIT = 2.0  # Seconds. This bounds the queue, and the delay, on a computer that decodes too slowly.
_TOO_SLOW = "This computer cannot decode the video as fast as it comes. Lower the camera's size, rate or bit rate."


class VideoThread(threading.Thread):
    """Each packet needs those before it, so all are decoded in order, while the worker takes the newest picture."""

    def __init__(self, name: str, mailbox: Mailbox[Arrival], health: Health) -> None:
        super().__init__(name=f"{name} video", daemon=True)
        self.waiting_for = ""  # Why no pictures come, while none do.
        self._mailbox, self._health = mailbox, health
        self._packets: SimpleQueue[Arrival | None] = SimpleQueue()
        self._decoder: PacketDecoder[Arrival] = PacketDecoder()
        self._activation: object = None
        self._has_begun = False
        self._closed = False

    def put(self, arrival: Arrival) -> None:
        """The first packet starts the thread, so other cameras have none."""
        if self.ident is None:
            self.start()
        self._packets.put(arrival)

    def close(self) -> None:
        self._closed = True
        self._packets.put(None)

    def run(self) -> None:
        while (arrival := self._packets.get()) and not self._closed:
            try:
                self._decode(arrival)
            except Exception as error:  # Whatever it is, the next key frame must get its chance.
                self._health.skip(repr(error))
                self._decoder = PacketDecoder()

    def _decode(self, arrival: Arrival) -> None:
        if arrival.activation is not self._activation:
            self._pass_on(self._decoder.finish())
            self._activation = arrival.activation
            self._has_begun = False
        if time.monotonic() - arrival.arrived > LONGEST_WAIT:
            self._pass_on(self._decoder.skip(arrival, _TOO_SLOW))
        else:
            self._pass_on(self._decoder.decode(arrival.message, arrival))
        self.waiting_for = self.waiting_for or self._decoder.waiting_for or ""

    def _pass_on(self, outcomes: list[Decoded[Arrival]]) -> None:
        for outcome in outcomes:
            if isinstance(outcome, Picture):
                self._has_begun = True
                self.waiting_for = ""
                self._mailbox.put(outcome.label._replace(picture=outcome))
            else:
                self.waiting_for = outcome.reason
                # Joining a stream between two key frames is no fault.
                self._health.skip(outcome.reason if self._has_begun else None)
