"""Cameras that send video: one packet in each CompressedImage, FFMPEGPacket or CompressedVideo message."""

import re
from typing import Any, Generic, cast

import av
from av.video.codeccontext import VideoCodecContext

from foveanet_ros.media.codecs.decoder import Decoded, Label, Skipped, VideoDecoder

FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
COMPRESSED_VIDEO = "foxglove_msgs/msg/CompressedVideo"
VIDEO_TYPES = FFMPEG_PACKET, COMPRESSED_VIDEO

# Each decoder, by how messages name its codec or an encoder of it: `H.264`, `libx265`, `av1_nvenc;nv12;bgr8`.
_DECODERS = {"h264": r"[hx]\.?264|avc", "hevc": r"[hx]\.?265|hevc", "libdav1d": r"av0?1"}


def is_video(message: Any) -> bool:
    """Whether it needs a `PacketDecoder`. For any camera message, from rclpy or from a bag."""
    if hasattr(message, "pts"):
        return True
    # Foxglove's CompressedVideo has the fields of its CompressedImage, so only the format tells them apart.
    return hasattr(message, "format") and bool(_decoder_for(message.format) or re.match("vp[89]", message.format))


def header_of(message: Any) -> tuple[Any, str]:
    """The stamp and the frame id, which Foxglove's messages have without a header."""
    if hasattr(message, "header"):
        return message.header.stamp, message.header.frame_id
    return message.timestamp, message.frame_id


class PacketDecoder(Generic[Label]):
    """One camera's decoder. Give it every message, in order, from one thread at a time.

    Each message comes out once, with its label: as a `Picture`, or as `Skipped` with the reason. With B-frames
    that is some messages later. A message that holds only a codec's parameters gives nothing.
    """

    def __init__(self) -> None:
        self._name: str | None = None
        self._decoder: VideoDecoder[Label] | None = None

    @property
    def waiting_for(self) -> str | None:
        """Why no pictures come, while it waits for a key frame."""
        return self._decoder.waiting_for if self._decoder else None

    @property
    def held(self) -> int:
        return self._decoder.held if self._decoder else 0

    def decode(self, message: Any, label: Label) -> list[Decoded[Label]]:
        """Never raises for a bad message."""
        format_name = message.encoding if hasattr(message, "pts") else message.format
        if not (name := _decoder_for(format_name)):
            return [Skipped(label, f"The video format {format_name!r} is not supported. Use H.264, H.265 or AV1.")]
        outcomes = []
        if self._decoder is None or name != self._name:
            outcomes = self.finish()
            self._name, self._decoder = name, VideoDecoder(cast(VideoCodecContext, av.CodecContext.create(name, "r")))
        if not (data := bytes(message.data)):
            return outcomes + self.skip(label, "The packet is empty.")
        return outcomes + self._decoder.decode(av.Packet(data), label)

    def skip(self, label: Label, reason: str) -> list[Decoded[Label]]:
        """In place of `decode`, for a message that cannot be read."""
        return self._decoder.skip(label, reason) if self._decoder else [Skipped(label, reason)]

    def finish(self) -> list[Decoded[Label]]:
        """Gives what B-frames have held back. After it, the decoder waits for a key frame."""
        return self._decoder.finish() if self._decoder else []


def _decoder_for(format_name: str) -> str | None:
    return next((name for name, pattern in _DECODERS.items() if re.search(pattern, format_name, re.IGNORECASE)), None)
