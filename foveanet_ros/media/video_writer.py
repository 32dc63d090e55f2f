"""Writes H.264 in MP4, which every browser plays."""

from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import cv2
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from foveanet_ros.frame import Pixels
from foveanet_ros.observation import SECOND

_TICK = Fraction(1, 90_000)
_USUAL_STEP = 3000  # Ticks, where the times do not say: 30 frames a second.
_BT709 = 1  # FFmpeg's number for that matrix, those primaries and that curve.


class VideoWriter:
    """A context manager. The first picture sets the size and creates the file; later ones are fitted to it."""

    def __init__(self, path: Path) -> None:
        self._container = av.open(str(path.absolute()), "w", format="mp4", options={"movflags": "+faststart"})
        self._stream: av.VideoStream | None = None
        self._reformatter = VideoReformatter()
        self._time = 0
        self._ticks = 0

    def write(self, rgb: Pixels, time: int) -> None:
        """`time` is in nanoseconds from any origin. Where it stands still or jumps back, the video goes on."""
        if self._stream is None:
            self._stream = self._add_stream(*rgb.shape[:2])
        else:
            step = round((time - self._time) / SECOND / _TICK)
            self._ticks += step if 0 < step < 2**30 else _USUAL_STEP  # MP4 holds a step in 32 bits.
        self._time = time
        picture = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(_fit(rgb, self._stream.width, self._stream.height), "rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        picture.pts, picture.time_base = self._ticks, _TICK
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        with self._container:
            if self._stream is not None:
                self._container.mux(self._stream.encode(None))
                self._stream = None

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add_stream(self, height: int, width: int) -> av.VideoStream:
        # B-frames would hold pictures back, and give uneven times a wrong length.
        options = {"preset": "veryfast", "crf": "23", "bf": "0"}
        stream = self._container.add_stream("libx264", rate=30, options=options)
        stream.width, stream.height = width + width % 2, height + height % 2  # Four pixels share a colour.
        stream.pix_fmt = "yuv420p"
        context = stream.codec_context
        stream.time_base = context.time_base = _TICK
        context.colorspace = context.color_primaries = context.color_trc = _BT709
        context.color_range = ColorRange.MPEG
        return stream


def _fit(rgb: Pixels, width: int, height: int) -> Pixels:
    """Never stretches. What is left over at the right or the bottom is black."""
    spare_rows, spare_columns = height - rgb.shape[0], width - rgb.shape[1]
    if not (0 <= spare_rows <= 1 and 0 <= spare_columns <= 1):
        scale = min(width / rgb.shape[1], height / rgb.shape[0])
        size = max(1, round(rgb.shape[1] * scale)), max(1, round(rgb.shape[0] * scale))
        rgb = cast(Pixels, cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
    return cast(Pixels, cv2.copyMakeBorder(rgb, 0, height - rgb.shape[0], 0, width - rgb.shape[1], cv2.BORDER_CONSTANT))
