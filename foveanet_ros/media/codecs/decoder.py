"""Turns packets into pictures. Each packet's picture comes out whole, or is reported as skipped."""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Generic, TypeVar

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext
from av.video.reformatter import VideoReformatter

from foveanet_ros.errors import FrameError
from foveanet_ros.frame import MAX_PIXELS, Frame, check_size
from foveanet_ros.media.codecs.av1 import AV1Headers
from foveanet_ros.media.codecs.h26x import H264Headers, H265Headers
from foveanet_ros.media.codecs.headers import Content, Headers

Label = TypeVar("Label")

_HEADERS: dict[str, type[Headers]] = {"h264": H264Headers, "hevc": H265Headers, "av1": AV1Headers}
_LONGEST_DELAY = 40  # Packets. A picture waits for at most 16 B-frames, and then for 16 more in the decoder.
_LONGEST_PARAMETERS = 2**24  # Bytes.
_LATE_START = "The stream began after the key frame that this frame needs."
_AFTER_LOSS = "An earlier packet is lost or damaged, so frames are skipped up to the next key frame."


@dataclass(frozen=True)
class Picture(Generic[Label]):
    label: Label  # Of its own packet.
    decoded: av.VideoFrame
    reformatter: VideoReformatter

    def frame(self, width: int | None = None, height: int | None = None) -> Frame:
        """Converts it to RGB, so call it only for a picture that is used. One thread at a time for each decoder."""
        rgb = self.reformatter.reformat(self.decoded, width, height, format="rgb24", threads=1)
        return Frame(np.asarray(rgb.to_ndarray(), np.uint8))


@dataclass(frozen=True)
class Skipped(Generic[Label]):
    label: Label
    reason: str


Decoded = Picture[Label] | Skipped[Label]


class VideoDecoder(Generic[Label]):
    """Takes one stream's packets in order, and gives pictures in the order of showing. `context` is not yet open."""

    def __init__(self, context: VideoCodecContext) -> None:
        codec = context.codec.canonical_name
        self._context, self._reformatter = context, VideoReformatter()
        self._headers = _HEADERS[codec](context.extradata or b"") if codec in _HEADERS else None
        context.options = {"max_pixels": str(MAX_PIXELS)}
        if codec == "hevc":
            context.options["err_detect"] = "explode"  # Otherwise it gives a damaged picture without marking it.
        elif codec == "av1":
            context.options["max_frame_delay"] = "1"
        elif codec == "h264":
            context.thread_count = 1  # With more, it does not notice a missing slice.
        # B-frames come out before the picture that they were made from, and its damage shows only then. A file's
        # context knows that it has them, and can afford the wait.
        self._waits_for_references = bool(context.has_b_frames)
        self.waiting_for: str | None = _LATE_START  # Why no pictures come, until one does.
        self._needs_key = True
        self._parameters = b""
        self._count = 0
        self._inside: dict[int, Label] = {}  # These two go by the packets' numbers.
        self._ready: dict[int, Decoded[Label]] = {}

    @property
    def held(self) -> int:
        """How many packets are yet to come out."""
        return len(self._inside) + len(self._ready)

    def decode(self, packet: av.Packet, label: Label) -> list[Decoded[Label]]:
        """The packet needs its key flag only in codecs other than H.264, H.265 and AV1. It loses its times."""
        if self._headers and packet.has_sidedata("new_extradata"):
            self._headers = type(self._headers)(bytes(packet.get_sidedata("new_extradata")))
        data = bytes(packet)
        try:
            content = self._headers.read(data) if self._headers else Content.PICTURE
        except EOFError:
            return self.skip(label, "The packet is damaged, or is not in the format that it names.")
        if content is Content.PARAMETERS:  # FFmpeg takes them only with a picture.
            self._parameters = (self._parameters + data)[-_LONGEST_PARAMETERS:]
            return []
        if self._needs_key and not (packet.is_keyframe or self._headers):
            return [Skipped(label, self.waiting_for or _AFTER_LOSS)]
        if content is Content.PICTURE_AFTER_LOSS:
            self._restart(_AFTER_LOSS)
        if self._parameters:
            packet = av.Packet(self._parameters + data)
        self._parameters, self._needs_key = b"", False
        self._count += 1
        packet.pts = self._count  # It comes out with the picture.
        try:
            pictures = self._context.decode(packet)
        except av.FFmpegError as error:
            return self.skip(label, self.waiting_for or f"The picture cannot be decoded ({error.strerror}).")
        if content is not Content.SECOND_FIELD:
            self._inside[self._count] = label
        self._take(pictures)
        if any(picture.is_corrupt for picture in pictures):
            self._restart(_AFTER_LOSS)
        self._give_up(before=self._count - _LONGEST_DELAY)
        return self._release()

    def skip(self, label: Label, reason: str) -> list[Decoded[Label]]:
        """In place of `decode`, for a packet that is known to be damaged."""
        self._restart(self.waiting_for or _AFTER_LOSS)
        return [*self._release(), Skipped(label, reason)]

    def finish(self) -> list[Decoded[Label]]:
        """Gives what B-frames have held back. A new stream may follow."""
        self._restart(_LATE_START)
        return self._release()

    def _restart(self, reason: str) -> None:
        """Makes FFmpeg forget its references, so that it gives nothing until it can give whole pictures again."""
        if self._context.is_open:
            with suppress(av.FFmpegError):
                self._take(self._context.decode(None))
            self._context.flush_buffers()
        self._give_up(before=self._count + 1)
        self.waiting_for, self._needs_key = reason, True

    def _take(self, pictures: list[av.VideoFrame]) -> None:
        for picture in pictures:
            number = picture.pts or next(iter(self._inside), 0)  # A packet's second picture has no number.
            if number not in self._inside:
                continue
            if picture.key_frame:
                self._give_up(before=number)
            label = self._inside.pop(number)
            if picture.is_corrupt:
                self._ready[number] = Skipped(label, "The picture is damaged.")
                self._distrust(after=number)
                continue
            self.waiting_for = None
            try:
                check_size(picture.width, picture.height)
                self._ready[number] = Picture(label, picture, self._reformatter)
            except FrameError as error:
                self._ready[number] = Skipped(label, str(error))

    def _distrust(self, after: int) -> None:
        """Whatever was decoded after a damaged picture may have been made from it."""
        labels = {number: outcome.label for number, outcome in self._ready.items()} | self._inside
        for number in (number for number in labels if number > after):
            self._inside.pop(number, None)
            self._ready[number] = Skipped(labels[number], _AFTER_LOSS)

    def _give_up(self, before: int) -> None:
        reason = self.waiting_for or "The key frame that this frame needs is missing."
        for number in [number for number in self._inside if number < before]:
            label = self._inside.pop(number)
            if self._headers or self.waiting_for:  # In other codecs, a packet need not hold a picture.
                self._ready[number] = Skipped(label, reason)

    def _release(self) -> list[Decoded[Label]]:
        undecided = min(self._inside, default=math.inf) if self._waits_for_references else math.inf
        numbers = list(takewhile(lambda number: number < undecided, self._ready))
        return [self._ready.pop(number) for number in numbers]
