"""Decodes JPEG, and refuses a damaged one where most decoders make up the lost part.

libjpeg warns of damage, but also of harmless habits of some cameras, and only its first warning can be had.
"""

import math
import re
from collections.abc import Iterator

import numpy as np
import simplejpeg
from PIL import JpegImagePlugin

from foveanet_ros.frame import Pixels

START, END = b"\xff\xd8", b"\xff\xd9"
_JFIF, _SCAN, _RESTART_INTERVAL = 0xE0, 0xDA, 0xDD
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_SPARE_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0xd([0-79])")
_UNCOUNTED_BYTES = 16  # libjpeg reads a few bytes ahead, and the data may itself end in zeros.
_MOST_RESTART_PADDING = 16


def decode_jpeg(data: bytes, header: JpegImagePlugin.JpegImageFile) -> Pixels:
    """Gives (height, width, channels) in OpenCV's order, or raises ValueError with the decoder's complaint."""
    grey = header.mode == "L"
    data = _with_standard_header(data, header)
    try:
        return simplejpeg.decode_jpeg(data, "GRAY" if grey else "BGR", strict=True)
    except ValueError as complaint:
        rare_subsampling = "subsampling" in str(complaint) and END in data  # Valid, but TurboJPEG has no name for it.
        if not (rare_subsampling or _is_padding(str(complaint), data, header)):
            raise
    return np.asarray(header)[..., None] if grey else np.ascontiguousarray(np.asarray(header.convert("RGB"))[..., ::-1])


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each, up to the first scan's."""
    end = len(START)
    while found := _SEGMENT.search(data, end):
        marker = found[1][0]
        end = found.start(2) + int.from_bytes(found[2], "big")
        yield marker, found.start(), end
        if marker == _SCAN:
            return


def _with_standard_header(data: bytes, header: JpegImagePlugin.JpegImageFile) -> bytes:
    """Drops stray bytes between segments, and mends the two fields that cameras get wrong and decoders ignore."""
    parts, end = [START], 0
    for marker, start, end in _segments(data):
        segment = data[start:end]
        if marker == _JFIF and segment[4:9] == b"JFIF\0":
            segment = segment[:9] + b"\x01" + segment[10:]  # The major version.
        elif marker == _SCAN and not header.info.get("progressive"):
            segment = segment[:-3] + bytes([0, 63, 0])  # A sequential scan holds all coefficients.
        parts.append(segment)
    return b"".join([*parts, data[end:]])


def _is_padding(complaint: str, data: bytes, header: JpegImagePlugin.JpegImageFile) -> bool:
    """Webcams pad their data before a marker. Damage can leave bytes over too."""
    spare = _SPARE_BYTES.search(complaint)
    if spare is None:
        return False
    count = int(spare[1])
    segments = {marker: (start, end) for marker, start, end in _segments(data)}
    scan, ended, _ = data[segments[_SCAN][1] :].partition(END)
    if not ended:
        return False
    if _RESTART_INTERVAL in segments and count <= _MOST_RESTART_PADDING:
        # Each restart puts the decoder back in step, so with all of them there nothing has shifted.
        end = segments[_RESTART_INTERVAL][1]
        interval = int.from_bytes(data[end - 2 : end], "big")
        if interval and len(_RESTART.findall(scan)) == math.ceil(_coding_units(header) / interval) - 1:
            return True
    # More zeros than are spare mean that some stood in for a lost part, and were decoded.
    zeros = len(scan) - len(scan.rstrip(b"\0"))
    return spare[2] == "9" and count <= zeros <= count + _UNCOUNTED_BYTES


def _coding_units(header: JpegImagePlugin.JpegImageFile) -> int:
    _, across, down, _ = header.layer[0] if len(header.layer) > 1 else (0, 1, 1, 0)
    return math.ceil(header.width / (8 * across)) * math.ceil(header.height / (8 * down))
