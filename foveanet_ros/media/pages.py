"""Image files that hold several pictures: the pages of a TIFF, and the frames of an animated PNG or WebP."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from foveanet_ros.errors import FrameError
from foveanet_ros.frame import Frame, check_size
from foveanet_ros.media.recording import Unreadable
from foveanet_ros.media.sensor_range import SensorRange

_FORMATS = "TIFF", "PNG", "WEBP"  # The further pictures in a JPEG are previews and gain maps.
_SUBFILE_TYPE, _BITS_PER_SAMPLE = 254, 258
_IS_PREVIEW_OR_MASK = 0b101
_DAMAGE = Exception  # What Pillow raises on damaged bytes has no closer common base.


def later_pages(path: Path) -> Iterator[Frame | Unreadable]:
    """All but the first, which is read as any image is."""
    try:
        file = Image.open(path, formats=_FORMATS)
    except _DAMAGE:
        return
    sensor = SensorRange()
    with file:
        for position in itertools.count(1) if getattr(file, "is_animated", False) else ():
            where = f"{path.name}, page {position + 1}"
            try:
                file.seek(position)
            except _DAMAGE as error:
                if not isinstance(error, EOFError) or position < _stated_pages(file):
                    missing = max(1, _stated_pages(file) - position)
                    yield Unreadable(where, "The file is cut off or damaged from here on. Copy it again.", missing)
                return
            if not getattr(file, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & _IS_PREVIEW_OR_MASK:
                yield _read(file, where, sensor)


def _stated_pages(file: Image.Image) -> int:
    """A TIFF states no number: each page only points to the next."""
    return 0 if file.format == "TIFF" else getattr(file, "n_frames", 0)


def _read(page: Image.Image, where: str, sensor: SensorRange) -> Frame | Unreadable:
    is_16_bit_grey = page.mode.startswith("I;16")
    if not is_16_bit_grey and max(getattr(page, "tag_v2", {}).get(_BITS_PER_SAMPLE, [8])) > 8:
        return Unreadable(where, "Only pages of 8 bits, or of 16-bit grey, can be read. Save each page as a file.")
    try:
        check_size(*page.size)
        upright = page if page.format == "TIFF" else ImageOps.exif_transpose(page) or page  # Loading turns a TIFF.
        if is_16_bit_grey:
            return Frame(sensor.to_8_bits(np.atleast_3d(np.asarray(upright).astype(np.uint16))), cv2.COLOR_GRAY2RGB)
        return Frame(np.asarray(upright.convert("RGB")))
    except FrameError as error:
        return Unreadable(where, str(error))
    except _DAMAGE as error:
        return Unreadable(where, f"The page is damaged ({error}). Copy the file again.")
