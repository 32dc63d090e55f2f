"""Video files, read as a player shows them."""

from array import array
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from foveanet_ros.errors import FrameError
from foveanet_ros.frame import check_size
from foveanet_ros.media.codecs.decoder import Decoded, Skipped, VideoDecoder
from foveanet_ros.media.display import as_shown
from foveanet_ros.media.recording import ONLY_CAMERA, RecordingError, StampedFrame, Unreadable
from foveanet_ros.observation import SECOND

SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv"}
SUFFIXES |= {".3gp", ".ogv", ".h264", ".h265", ".hevc", ".mjpeg", ".264", ".265", ".ivf", ".gif"}
_USUAL_RATE = 30  # For a file that has neither times nor a rate.
_SLACK = 0.25  # Seconds by which a whole file may end before the length that it states.
_STEADY = 0.75  # The share of equal steps from which a track counts as having a fixed rate.
_HAS_OWN_TIMES = {"mp4", "gif"}  # These list every frame with its length, so an uneven step is no loss.
_COVER_ART = Disposition.attached_pic | Disposition.timed_thumbnails


class Video:
    """Each track is a camera: `camera`, `camera2` and so on. `chosen` narrows them, if it names any."""

    def __init__(self, path: Path, chosen: Collection[str] = ()) -> None:
        self.path = path
        self.cameras: dict[str, int] = {}
        self._refused: list[Unreadable] = []
        with self._open() as container:
            self._seconds = (container.duration or 0) / av.time_base
            tracks = _tracks(container)
            for camera in [camera for camera in tracks if camera in chosen] or tracks:
                stream = tracks[camera]
                count = stream.frames or round(self._seconds * _rate(stream))
                if reason := _refusal(stream):
                    self._refused.append(Unreadable(camera, reason, count))
                else:
                    self.cameras[camera] = count
            if not self.cameras:
                reason = self._refused[0].reason if self._refused else "It holds no video track."
                raise RecordingError(f"{path}: {reason}")
            self.frame_rate = _rate(tracks[next(iter(self.cameras))])

    def frames(self) -> Iterator[StampedFrame | Unreadable]:
        yield from self._refused
        with self._open() as container:
            streams, end = _tracks(container), 0.0
            tracks = {streams[name].index: _VideoTrack(name, streams[name], len(streams) > 1) for name in self.cameras}
            try:
                for packet in (packet for packet in container.demux() if packet.size):
                    # Sound may outlast the pictures, so all streams count towards the length.
                    if packet.pts is not None and packet.time_base is not None:
                        end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                    if track := tracks.get(packet.stream_index):
                        yield from track.decode(packet)
                failure = None
            except av.FFmpegError as error:
                failure = error
            for track in tracks.values():
                yield from track.finish()
                if not _HAS_OWN_TIMES.intersection(container.format.name.split(",")):
                    yield from track.gaps()
            if failure or 0 < end < self._seconds - _SLACK - 1 / self.frame_rate:
                missing = sum(max(0, self.cameras[track.camera] - track.count) for track in tracks.values())
                cause = f"cannot be read on ({failure.strerror})" if failure else "is cut off"
                reason = f"The video {cause} at {end:.1f} s of {self._seconds:.1f} s. Copy it again."
                yield Unreadable("the end", reason, missing, is_temporary=isinstance(failure, OSError))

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
            yield container


class _Place(NamedTuple):
    ticks: int | None
    is_trimmed: bool  # Kept only for later pictures to refer to.


class _VideoTrack:
    def __init__(self, camera: str, stream: av.VideoStream, has_siblings: bool) -> None:
        self.camera = camera
        self.count = 0  # Of its frames so far, readable or not.
        self._stream, self._prefix = stream, f"{camera}, " if has_siblings else ""
        self._pixel_aspect = stream.sample_aspect_ratio
        self._tick = stream.time_base or 0
        self._decoder: VideoDecoder[_Place] = VideoDecoder(stream.codec_context)
        self._start: int | None = None
        self._all_ticks = array("q")

    def decode(self, packet: av.Packet) -> Iterator[StampedFrame | Unreadable]:
        place = _Place(packet.pts, packet.is_discard)
        if packet.pts is not None:
            self._all_ticks.append(packet.pts)
        if packet.is_corrupt:
            return self._frames(self._decoder.skip(place, "Part of its packet is missing."))
        return self._frames(self._decoder.decode(packet, place))

    def finish(self) -> Iterator[StampedFrame | Unreadable]:
        return self._frames(self._decoder.finish())

    def gaps(self) -> Iterator[Unreadable]:
        """A stream can lose whole stretches and still decode, so only its times tell."""
        ticks = np.unique(self._all_ticks)
        if len(steps := np.diff(ticks)) < 3:
            return
        usual = np.median(steps)
        is_usual = np.abs(steps - usual) <= 0.2 * usual
        if is_usual.mean() < _STEADY:
            return
        for position in np.flatnonzero(steps > 1.75 * usual):
            missing = round(steps[position] / steps[is_usual].mean()) - 1
            start, end = ((ticks[position : position + 2] - ticks[0]) * float(self._tick)).tolist()
            reason = f"There is a gap in the stream. Frames missing: {missing}."
            yield Unreadable(f"{self._prefix}{start:.2f} s to {end:.2f} s", reason, missing)

    def _frames(self, outcomes: list[Decoded[_Place]]) -> Iterator[StampedFrame | Unreadable]:
        for outcome in outcomes:
            if outcome.label.is_trimmed:
                continue
            index = self.count
            self.count += 1
            try:
                if isinstance(outcome, Skipped):
                    raise FrameError(outcome.reason)
                time = self._time(outcome.label.ticks, index)
                yield StampedFrame(as_shown(outcome, self._pixel_aspect), self.camera, index, time, time, self.camera)
            except FrameError as error:
                yield Unreadable(f"{self._prefix}frame {index}", str(error))

    def _time(self, ticks: int | None, index: int) -> int:
        if ticks is None or not self._tick:
            return round(index / _rate(self._stream) * SECOND)
        self._start = ticks if self._start is None else self._start
        return round((ticks - self._start) * self._tick * SECOND)


def _tracks(container: InputContainer) -> dict[str, av.VideoStream]:
    streams = [stream for stream in container.streams.video if not stream.disposition & _COVER_ART]
    return {f"{ONLY_CAMERA}{number if number > 1 else ''}": stream for number, stream in enumerate(streams, 1)}


def _rate(stream: av.VideoStream) -> float:
    return float(stream.guessed_rate or _USUAL_RATE)


def _refusal(stream: av.VideoStream) -> str | None:
    if stream.codec_context is None:
        return "FFmpeg has no decoder for its pictures. Convert it to H.264."
    try:
        check_size(stream.width or 1, stream.height or 1)  # A stream that starts late has no size yet.
    except FrameError as error:
        return str(error)
    return None
