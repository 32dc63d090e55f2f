import gzip
import struct
import tracemalloc
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rosbags.highlevel import AnyReader

from foveanet_ros.errors import FrameError
from foveanet_ros.media.encodings import LAYOUTS, decode, is_depth

NOISE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
seeded = settings(max_examples=500, derandomize=True, deadline=None, database=None)


def image(pixels, encoding, **overrides):
    fields = {"height": len(pixels), "width": pixels.shape[1], "step": pixels[0].nbytes, "data": pixels.tobytes()}
    return SimpleNamespace(encoding=encoding, **fields | {"is_bigendian": pixels.dtype.byteorder == ">"} | overrides)


def compressed(pixels, suffix, format):
    return SimpleNamespace(format=format, data=cv2.imencode(suffix, pixels)[1].tobytes())


def png_claiming(width, height):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return SimpleNamespace(format="png", data=b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + bytes(99)))


def test_eight_bit_pixels_are_not_copied():
    message = image(NOISE, "bgr8")
    assert np.shares_memory(decode(message).pixels, np.frombuffer(message.data, np.uint8))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("dimming", [1, 3])
def test_deep_samples_keep_their_brightness(bits, order, dimming):
    picture = cv2.resize(NOISE, (320, 240), interpolation=cv2.INTER_NEAREST) // dimming
    samples = (picture.astype(np.uint16) << (bits - 8) | (1 << (bits - 8)) - 1).astype(f"{order}u2")
    assert np.array_equal(decode(image(samples, "rgb16")).rgb(), picture)


def test_opencvs_type_names_are_read_in_opencvs_order():
    assert np.array_equal(decode(image(NOISE, "8UC3")).rgb(), NOISE[..., ::-1])


@seeded
@given(st.sampled_from(sorted(LAYOUTS.keys() - {"nv24"})), st.integers(1, 9), st.booleans())
def test_padding_changes_nothing(encoding, padding, last_row_padded):
    layout = LAYOUTS[encoding]
    shape = (12 if encoding.startswith("nv") else 8, 10 * layout.channels * layout.sample_bytes)
    rows = np.random.default_rng(padding).integers(0, 256, shape, np.uint8)
    padded = image(np.pad(rows, ((0, 0), (0, padding)), constant_values=255), encoding, width=10, height=8)
    padded.data = padded.data if last_row_padded else padded.data[:-padding]
    assert np.array_equal(decode(padded).rgb(), decode(image(rows, encoding, width=10, height=8)).rgb())


@pytest.mark.parametrize("padding", [0, 6])
def test_nv24_has_the_colours_of_nv12(padding):
    rng = np.random.default_rng(0)
    brightness, colour = rng.integers(16, 236, (24, 32), np.uint8), rng.integers(16, 241, (12, 16, 2), np.uint8)
    expected = decode(image(np.vstack([brightness, colour.reshape(12, 32)]), "nv12", height=24)).rgb()
    planes = (brightness, padding), (colour.repeat(2, axis=0).repeat(2, axis=1).reshape(24, 64), 2 * padding)
    data = b"".join(np.pad(plane, ((0, 0), (0, extra))).tobytes() for plane, extra in planes)
    assert cv2.absdiff(decode(image(brightness, "nv24", step=32 + padding, data=data)).rgb(), expected).max() <= 1


@pytest.mark.parametrize(("encoding", "rows"), [("nv12", 36), ("nv24", 72)])
def test_a_planar_frames_step_may_count_its_colour(encoding, rows):
    planes = NOISE.reshape(72, 32)[:rows]
    counted = image(planes, encoding, height=24, step=planes.size // 24)
    assert np.array_equal(decode(counted).rgb(), decode(image(planes, encoding, height=24)).rgb())


@pytest.mark.parametrize("encoding", LAYOUTS)
@pytest.mark.parametrize("padding", [(0, 2), (2, 0)], ids=["columns", "rows"])
def test_padding_that_the_step_leaves_out_is_refused_with_both_sizes(encoding, padding):
    layout = LAYOUTS[encoding]
    rows = np.zeros((4 * layout.half_planes, 10 * layout.channels * layout.sample_bytes), np.uint8)
    padded = np.pad(rows, [(0, extra) for extra in padding])
    with pytest.raises(FrameError, match=f"has {padded.size} bytes, but its rows take {rows.size}"):
        decode(image(rows, encoding, width=10, height=8, data=padded.tobytes()))


def test_the_zstd_transport_is_read_and_its_depth_is_told():
    def packed(raw):
        header = struct.pack("<IIBII", raw.height, raw.width, 0, raw.step, len(raw.encoding))
        return SimpleNamespace(format="zstd", data=header + raw.encoding.encode() + gzip.compress(raw.data))

    message = packed(image(NOISE, "rgb8"))
    assert np.array_equal(decode(message).rgb(), NOISE)
    assert is_depth(packed(image(NOISE[..., 0].astype(np.uint16), "16UC1"))) and not is_depth(message)
    for kept in (5, 30, 1000):
        with pytest.raises(FrameError, match=r"damaged|truncated"):
            decode(SimpleNamespace(format="zstd", data=message.data[:kept]))


OPAQUE = np.dstack([NOISE, np.full(NOISE.shape[:2], 255, np.uint8)])


@pytest.mark.parametrize(
    ("format", "stored"),
    [
        ("png", NOISE[..., ::-1]),
        ("tiff", NOISE[..., ::-1]),
        ("rgb8; png compressed bgr8", NOISE[..., ::-1]),
        ("rgba8; png compressed bgr8", NOISE[..., ::-1]),
        ("yuv422; png compressed bgr8", NOISE[..., ::-1]),
        ("rgb8; png compressed rgb8", NOISE),
        ("8UC3; png compressed ", NOISE[..., ::-1]),
        ("rgb8; tiff compressed ", NOISE),
        ("rgba8; tiff compressed ", OPAQUE),
        ("rgb16; tiff compressed ", NOISE.astype(np.uint16) << 8),
        ("bgr8; tiff compressed ", NOISE[..., ::-1]),
        ("bgra8; tiff compressed ", OPAQUE[..., [2, 1, 0, 3]]),
    ],
)
def test_the_format_tells_the_files_channel_order(format, stored):
    assert np.array_equal(decode(compressed(stored, ".tiff" if "tiff" in format else ".png", format)).rgb(), NOISE)


@pytest.mark.parametrize("encoding", ["bayer_rggb8", "bayer_gbrg16"])
def test_a_mosaic_that_was_made_grey_stays_grey(encoding):
    message = compressed(NOISE[..., 0], ".jpg", f"{encoding}; jpeg compressed mono8")
    assert np.array_equal(decode(message).rgb(), decode(compressed(NOISE[..., 0], ".jpg", "jpeg")).rgb())


@pytest.mark.parametrize(("encoding", "dtype"), [("bayer_grbg8", np.uint8), ("bayer_rggb16", np.uint16)])
@pytest.mark.parametrize("codec", ["png", "tiff"])
def test_a_compressed_mosaic_gets_its_colours(encoding, dtype, codec):
    mosaic = NOISE[..., 0].astype(dtype)
    message = compressed(mosaic, f".{codec}", f"{encoding}; {codec} compressed ")
    assert np.array_equal(decode(message).rgb(), decode(image(mosaic, encoding)).rgb())


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".bmp", ".tiff"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
def test_a_cut_off_file_is_refused(suffix, kept):
    message = compressed(cv2.resize(NOISE, (320, 240)), suffix, suffix[1:])
    message.data = message.data[: int(len(message.data) * kept)]
    with pytest.raises(FrameError, match="truncated"):
        decode(message)


def test_a_jpeg_in_a_larger_buffer_is_read():
    message = compressed(NOISE, ".jpg", "jpeg")
    expected = decode(message).rgb()
    message.data += bytes(4096)
    assert np.array_equal(decode(message).rgb(), expected)


@pytest.mark.parametrize(
    "message",
    [
        image(NOISE, "rgb8", width=2**32 - 1, height=2**32 - 1),
        png_claiming(8193, 16),
        png_claiming(10_000, 10_000),
        png_claiming(30_000, 30_000),
    ],
)
def test_a_huge_frame_is_refused_before_it_is_allocated(message):
    tracemalloc.start()
    try:
        with pytest.raises(FrameError, match="over the limit of 8192"):
            decode(message)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def assert_picture_or_named_refusal(message):
    try:
        frame = decode(message)
    except FrameError as error:
        assert ". " in str(error), "a cause, then a remedy"
        return None
    picture = frame.rgb(np.full((frame.height, frame.width, 3), 1, np.uint8))
    assert np.array_equal(picture, frame.rgb(np.full_like(picture, 2))), "every pixel is written"
    return picture


@seeded
@given(st.data())
def test_any_image_gives_a_picture_or_a_named_refusal(data):
    encoding = data.draw(st.sampled_from([*LAYOUTS, "16UC1", "32FC1", "RGB8"]) | st.text(max_size=8))
    side = st.integers(1, 12) | st.integers(1, 6).map(lambda half: 2 * half) | st.integers(0, 2**32 - 1)
    width, height = data.draw(side), data.draw(side)
    step = data.draw(st.integers(1, 9).map(lambda size: size * width) | st.integers(0, 120) | side)
    length = data.draw(st.sampled_from([step * height, step * height * 2]) | st.integers(0, 2000))
    content = np.random.default_rng(length).bytes(min(length, 5000))
    fields = {"width": width, "height": height, "step": step, "is_bigendian": data.draw(st.integers(0, 255))}
    picture = assert_picture_or_named_refusal(SimpleNamespace(encoding=encoding, data=content, **fields))
    assert picture is None or picture.shape == (height, width, 3)


@pytest.mark.parametrize("encoding", LAYOUTS)
def test_the_smallest_frames_give_a_picture_or_a_named_refusal(encoding):
    for height, width in np.ndindex(5, 5):
        assert_picture_or_named_refusal(image(NOISE, encoding, width=width, height=height))


@seeded
@given(
    st.sampled_from([".jpg", ".png", ".webp", ".bmp", ".tiff"]),
    st.sampled_from(["", "jpeg", "bayer_rggb8; png compressed ", "mono8; jpeg compressed rgb8"]) | st.text(max_size=8),
    st.lists(st.tuples(st.integers(-200, 200), st.integers(0, 255)), max_size=4),
)
def test_any_damaged_file_gives_a_picture_or_a_named_refusal(suffix, format, damage):
    content = bytearray(compressed(NOISE, suffix, format).data)
    for position, value in damage:
        content[position] = value
    assert_picture_or_named_refusal(SimpleNamespace(format=format, data=bytes(content)))


@pytest.mark.data
@pytest.mark.parametrize("bag", ["raw.bag", "compressed.bag", "compressedDepth.bag"])
def test_a_real_robots_pictures_are_read_and_its_depth_is_refused(data, bag):
    with AnyReader([data / "bags/spot" / bag]) as reader:
        cameras = [connection for connection in reader.connections if connection.msgtype.endswith("Image")]
        assert cameras
        for connection, _, content in reader.messages(cameras):
            message = reader.deserialize(content, connection.msgtype)
            assert is_depth(message) == ("depth" in connection.topic.lower())
            if is_depth(message):
                with pytest.raises(FrameError, match="depth image"):
                    decode(message)
            else:
                assert decode(message).rgb().std() > 10
