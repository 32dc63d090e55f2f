"""Image files, read as a viewer shows them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from foveanet_ros.errors import FrameError
from foveanet_ros.frame import Frame
from foveanet_ros.media.compression import OPENCV_ORDER, decompress
from foveanet_ros.media.encodings import LAYOUTS
from foveanet_ros.media.pages import later_pages
from foveanet_ros.media.recording import ONLY_CAMERA, StampedFrame, Unreadable, files_in
from foveanet_ros.media.sensor_range import SensorRange, Span, agreed, measure
from foveanet_ros.observation import SECOND

DEFAULT_FRAME_RATE = 10.0
SERIES_SAMPLES = 12  # Files that are read to find the range of a series of 16-bit pictures.
# HEIC, HEIF and AVIF cannot be read, but they are pictures: they are reported, where a stray file is passed over.
SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".heic", ".heif", ".avif"}
SUFFIXES |= {".apng"}


def read_image(path: Path) -> Frame:
    """Turns it upright by its EXIF orientation, and drops alpha. The order in which files are read changes nothing."""
    samples = _read_samples(path)
    if samples.itemsize == 1:
        return _frame(samples)
    folder = path.absolute().parent
    return _frame(samples, _series_span(folder, folder.stat().st_mtime_ns, _series_name(path), samples.shape))


def decode_image(data: bytes) -> Frame:
    """The same for a file's bytes."""
    return _frame(decompress(data, "The file", upright=True))


def _frame(samples: NDArray[Any], known: Span | None = None) -> Frame:
    if samples.itemsize > 1:
        samples = SensorRange(known).to_8_bits(samples)
    return Frame(samples, LAYOUTS[f"{OPENCV_ORDER[samples.shape[2]]}8"].conversion)


def _read_samples(path: Path) -> NDArray[Any]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise FrameError(f"The file cannot be opened: {error.strerror}.") from None
    return decompress(data, "The file", upright=True)


def _series_name(path: Path) -> str:
    """Files of one size whose names differ only in their numbers count as one camera's."""
    return re.sub(r"\d+(?![\dA-Za-z])", "#", path.name)


@lru_cache(maxsize=1024)
def _series_span(folder: Path, modified: int, name: str, shape: tuple[int, ...]) -> Span | None:
    files = _series_in(folder, modified).get(name, [])
    if len(files) < 2:
        return None
    spans = []
    for file in files[:: math.ceil(len(files) / SERIES_SAMPLES)]:
        with suppress(FrameError):  # It is reported when its own turn comes.
            samples = _read_samples(file)
            if samples.itemsize > 1 and samples.shape == shape and (span := measure(samples)):
                spans.append(span)
    return agreed(spans)


@lru_cache(maxsize=16)
def _series_in(folder: Path, modified: int) -> dict[str, list[Path]]:
    """`modified` only keeps the cache fresh."""
    series = defaultdict(list)
    for file in files_in(folder):
        series[_series_name(file)].append(file)
    return series


class Images:
    """Files shown one after another at a steady rate."""

    def __init__(self, path: Path, files: Sequence[Path], frame_rate: float = DEFAULT_FRAME_RATE) -> None:
        self.path = path
        self.files = files
        self.cameras = {ONLY_CAMERA: len(files)}
        self._period = round(SECOND / frame_rate)

    def frames(self) -> Iterator[StampedFrame | Unreadable]:
        for index, page in enumerate(page for file in self.files for page in _pages(file)):
            time = index * self._period
            yield page if isinstance(page, Unreadable) else StampedFrame(page, ONLY_CAMERA, index, time, time)


def _pages(file: Path) -> Iterator[Frame | Unreadable]:
    try:
        yield read_image(file)
    except FrameError as error:
        yield Unreadable(file.name, str(error))
    yield from later_pages(file)
