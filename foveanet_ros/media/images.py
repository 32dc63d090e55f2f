"""Image files, read as a viewer shows them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2

from foveanet_ros.errors import FrameError
from foveanet_ros.frame import Frame
from foveanet_ros.media.encodings import decompress, to_8_bits
from foveanet_ros.media.recording import ONLY_CAMERA, SECOND, StampedFrame, Unreadable

DEFAULT_FRAME_RATE = 10.0
# The last three cannot be read, but they are pictures: they are reported, where a stray file is passed over.
SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".heic", ".heif", ".avif"}


def read_image(path: Path) -> Frame:
    """Turns it upright by its EXIF orientation, and drops alpha."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise FrameError(f"The file cannot be opened: {error.strerror}.") from None
    return Frame.from_bgr(to_8_bits(decompress(data, "The file", cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)))


class Images:
    """Files shown one after another at a steady rate."""

    def __init__(self, path: Path, files: Sequence[Path], frame_rate: float = DEFAULT_FRAME_RATE) -> None:
        self.path = path
        self.files = files
        self.cameras = {ONLY_CAMERA: len(files)}
        self._period = round(SECOND / frame_rate)

    def frames(self) -> Iterator[StampedFrame | Unreadable]:
        for index, file in enumerate(self.files):
            try:
                yield StampedFrame(read_image(file), ONLY_CAMERA, index, index * self._period, index * self._period)
            except FrameError as error:
                yield Unreadable(file.name, str(error))
