"""Turns packets into pictures. Each packet's picture comes out whole, or is reported as skipped."""

from collections.abc import Iterator
from dataclasses import dataclass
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


class Decoder(Generic[Label]):
    """Takes one stream's packets in order, and gives pictures in the order of showing. `context` is not yet open."""

    def __init__(self, context: VideoCodecContext) -> None:
        codec = context.codec.canonical_name
        self._context, self._reformatter = context, VideoReformatter()
        self._headers = _HEADERS[codec](context.extradata or b"") if codec in _HEADERS else None
        context.options = {"max_pixels": str(MAX_PIXELS)}
        # H.264 marks a damaged picture, but B-frames that were made from it come out first. H.265 marks none.
        if codec == "hevc" or (codec == "h264" and context.has_b_frames):
            context.options["err_detect"] = "explode"
        if codec == "av1":
            context.options["max_frame_delay"] = "1"
        elif codec == "h264":
            context.thread_count = 1  # With more, it does not notice a missing slice.
        self.waiting_for: str | None = _LATE_START  # Why no pictures come, until one does.
        self._needs_key = True
        self._parameters = b""
        self._inside: dict[int, Label] = {}  # By the packets' numbers.
        self._count = 0

    @property
    def held(self) -> int:
        """How many packets are yet to come out."""
        return len(self._inside)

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
        outcomes = self._restart(_AFTER_LOSS) if content is Content.PICTURE_AFTER_LOSS else []
        if self._parameters:
            packet = av.Packet(self._parameters + data)
        self._parameters, self._needs_key = b"", False
        self._count += 1
        packet.pts = self._count  # It comes out with the picture.
        try:
            pictures = self._context.decode(packet)
        except av.FFmpegError as error:
            reason = self.waiting_for or f"The picture cannot be decoded ({error.strerror})."
            return outcomes + self.skip(label, reason)
        if content is not Content.SECOND_FIELD:
            self._inside[self._count] = label
        outcomes += self._match(pictures)
        if any(picture.is_corrupt for picture in pictures):
            return outcomes + self._restart(_AFTER_LOSS, trusted=False)
        return outcomes + self._give_up(before=self._count - _LONGEST_DELAY)

    def skip(self, label: Label, reason: str) -> list[Decoded[Label]]:
        """In place of `decode`, for a packet that is known to be damaged."""
        return [*self._restart(self.waiting_for or _AFTER_LOSS), Skipped(label, reason)]

    def finish(self) -> list[Decoded[Label]]:
        """Gives what B-frames have held back. A new stream may follow."""
        return self._restart(_LATE_START)

    def _restart(self, reason: str, trusted: bool = True) -> list[Decoded[Label]]:
        """Makes FFmpeg forget its references, so that it gives nothing until it can give whole pictures again."""
        outcomes: list[Decoded[Label]] = []
        if self._context.is_open:
            try:
                pictures = self._context.decode(None)
            except av.FFmpegError:
                pictures = []
            outcomes += self._match(pictures if trusted else [])
            self._context.flush_buffers()
        outcomes += self._give_up(before=self._count + 1)
        self.waiting_for, self._needs_key = reason, True
        return outcomes

    def _match(self, pictures: list[av.VideoFrame]) -> Iterator[Decoded[Label]]:
        damaged = False
        for picture in pictures:
            number = picture.pts if picture.pts in self._inside else next(iter(self._inside), None)
            if number is None:
                continue
            if picture.key_frame:
                yield from self._give_up(before=number)
            label = self._inside.pop(number)
            damaged = damaged or picture.is_corrupt
            try:
                check_size(picture.width, picture.height)
            except FrameError as error:
                yield Skipped(label, str(error))
                continue
            self.waiting_for = _AFTER_LOSS if damaged else None
            yield Skipped(label, "The picture is damaged.") if damaged else Picture(label, picture, self._reformatter)

    def _give_up(self, before: int) -> list[Decoded[Label]]:
        labels = [self._inside.pop(number) for number in list(self._inside) if number < before]
        if not (self._headers or self.waiting_for):  # In other codecs, a packet need not hold a picture.
            return []
        return [
            Skipped(label, self.waiting_for or "The key frame that this frame needs is missing.") for label in labels
        ]
