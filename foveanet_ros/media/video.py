"""Video files, read as a player shows them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from foveanet_ros.errors import FrameError
from foveanet_ros.frame import Frame, check_size
from foveanet_ros.media.recording import ONLY_CAMERA, SECOND, RecordingError, StampedFrame, Unreadable

SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv"}
SUFFIXES |= {".3gp", ".ogv", ".h264", ".h265", ".hevc", ".mjpeg"}
_USUAL_RATE = 30  # For a file that has neither times nor a rate.
_SLACK = 0.25  # Seconds by which a whole file may end before the length that it states.


class Video:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as container:
            stream = container.streams.video[0]
            try:
                check_size(stream.width, stream.height)
            except FrameError as error:
                raise RecordingError(f"{path}: {error}") from None
            self.frame_rate = float(stream.guessed_rate or _USUAL_RATE)
            self._tick = stream.time_base  # PyAV 17 gives the last pictures none of their own.
            self._seconds = (container.duration or 0) / av.time_base
            self.cameras = {ONLY_CAMERA: stream.frames or round(self._seconds * self.frame_rate)}

    def frames(self) -> Iterator[StampedFrame | Unreadable]:
        reformatter, start = VideoReformatter(), None
        for index, picture in enumerate(self._pictures()):
            if isinstance(picture, str):
                yield Unreadable(f"frame {index}", picture)
                continue
            if picture.pts is None or self._tick is None:
                time = round(index / self.frame_rate * SECOND)
            else:
                start = picture.pts if start is None else start
                time = round((picture.pts - start) * self._tick * SECOND)
            pixels = reformatter.reformat(picture, format="rgb24", threads=1).to_ndarray()
            upright = np.rot90(pixels, round(picture.rotation / 90))
            yield StampedFrame(Frame(np.asarray(upright, np.uint8)), ONLY_CAMERA, index, time, time)

    def _pictures(self) -> Iterator[av.VideoFrame | str]:
        """Gives the reason in place of a picture that cannot be had."""
        with self._open() as container:
            stream, end = container.streams.video[0], 0.0
            # Sound may outlast the pictures, so all streams count towards the length.
            for packet in _packets(container):
                if packet.pts is not None and packet.time_base is not None:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is stream:
                    yield from _decode(stream, packet)
            yield from _decode(stream, None)
            if 0 < end < self._seconds - _SLACK - 1 / self.frame_rate:
                yield f"The video is cut off here, at {end:.1f} s of {self._seconds:.1f} s. Copy it again."

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        try:
            # FFmpeg would take a relative name with a colon for a URL.
            container = av.open(str(self.path.absolute()), metadata_errors="replace")
        except av.FFmpegError as error:
            raise RecordingError(
                f"{self.path} is not a readable video ({error.strerror}). If it is cut off, copy it again or repair it."
            ) from None
        with container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise RecordingError(f"{self.path} holds no pictures that FFmpeg can decode. Convert it to H.264.")
            yield container


def _packets(container: InputContainer) -> Iterator[av.Packet]:
    """Ends at the first that cannot be read; the caller sees that from the length."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux() if packet.size)


def _decode(stream: av.VideoStream, packet: av.Packet | None) -> Iterator[av.VideoFrame | str]:
    try:
        for picture in stream.decode(packet):
            check_size(picture.width, picture.height)
            yield "The picture is damaged." if picture.is_corrupt else picture
    except FrameError as error:
        yield str(error)
    except av.FFmpegError as error:
        yield f"The picture cannot be decoded ({error.strerror})."
