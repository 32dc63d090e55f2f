import io
import re

import cv2
import numpy as np
import pytest
from PIL import Image

from foveanet_ros.errors import FrameError
from foveanet_ros.media.compression import decompress
from foveanet_ros.sample import render
from tests.media.recordings import needs_mpo

PICTURE = cv2.add(render(0, 320, 240).image, np.random.default_rng(0).integers(0, 24, (240, 320, 3), np.uint8))
KINDS = {
    "baseline": (PICTURE, ()),
    "grey": (PICTURE[..., 0], ()),
    "progressive": (PICTURE, (cv2.IMWRITE_JPEG_PROGRESSIVE, 1)),
    "restarts": (PICTURE, (cv2.IMWRITE_JPEG_RST_INTERVAL, 10)),
}
JPEGS = {kind: cv2.imencode(".jpg", *arguments)[1].tobytes() for kind, arguments in KINDS.items()}


def without_huffman_tables(data):
    while (start := data.find(b"\xff\xc4")) >= 0:
        data = data[:start] + data[start + 2 + int.from_bytes(data[start + 2 : start + 4], "big") :]
    return data


HABITS = {
    "none": lambda data: data,
    "larger buffer": lambda data: data + bytes(4096),
    "zeros before the end": lambda data: data[:-2] + bytes(300) + data[-2:],
    "fill before the end": lambda data: data[:-2] + b"\xff" * 30 + data[-2:],
    "stray bytes in the header": lambda data: data.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1),
    "unknown version": lambda data: data.replace(b"JFIF\0\x01", b"JFIF\0\x02", 1),
    "blank scan fields": lambda data: data.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00", 1),
    "padded restarts": lambda data: re.sub(rb"(?=\xff[\xd0-\xd7])", bytes(6), data),
    "motion JPEG": without_huffman_tables,
}
DAMAGE = {
    "lost": lambda data, at: data[:at] + data[at + 3000 :],
    "repeated": lambda data, at: data[:at] + data[at - 3000 :],
    "cut off": lambda data, at: data[:at],
    "cut off and ended": lambda data, at: data[:at] + data[-2:],
    "zeros for the rest": lambda data, at: data[:at] + bytes(len(data)) + data[-2:],
    "run into the next": lambda data, at: data[:at] + data,
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("kind", ["baseline", "grey", "restarts"])
def test_a_cameras_harmless_habit_changes_nothing(kind, habit):
    expected = cv2.imdecode(np.frombuffer(JPEGS[kind], np.uint8), cv2.IMREAD_UNCHANGED)
    assert cv2.absdiff(decompress(HABITS[habit](JPEGS[kind]), "It"), expected).max() <= 1


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("habit", ["none", "stray bytes in the header", "blank scan fields", "padded restarts"])
def test_damage_is_refused_even_behind_a_habit(kind, damage, habit):
    data = HABITS[habit](JPEGS[kind])
    for at in np.random.default_rng(0).integers(4000, len(data) - 4000, 10):
        with pytest.raises(FrameError, match="damaged or truncated"):
            decompress(DAMAGE[damage](data, at), "It")


@needs_mpo
def test_a_progressive_file_and_a_phones_two_pictures_are_read():
    file = io.BytesIO()
    Image.fromarray(PICTURE[..., ::-1]).save(
        file, "MPO", quality=95, save_all=True, append_images=[Image.new("RGB", (8, 8))]
    )
    for data in (JPEGS["progressive"], file.getvalue()):
        assert cv2.absdiff(decompress(data, "It"), PICTURE).mean() < 8


def test_rare_subsampling_is_read():
    # No encoder at hand writes a luma of 3x1, but the blocks of a grey picture are easily spelt out.
    data = cv2.imencode(".jpg", np.full((48, 48, 3), 128, np.uint8))[1].tobytes()
    scan = data.index(b"\xff\xda") + 14
    luma, chroma = "001010", "0000"  # No change of level, then the end of the block.
    blocks = int((luma * 3 + chroma * 2) * 12, 2).to_bytes(39, "big")
    rare = data[:scan].replace(b"\x01\x22\x00", b"\x01\x31\x00") + blocks + data[-2:]
    assert np.array_equal(decompress(rare, "It"), np.full((48, 48, 3), 128))
