"""Each kind of camera, through the real node. cv_bridge writes the frames that it can, and reads the masks."""

import cv2
import numpy as np
import pytest

from foveanet_ros import Segmenter, Settings
from foveanet_ros.media.encodings import decode
from foveanet_ros.message_fields import image_fields
from foveanet_ros.sample import render
from foveanet_ros.topics import COMPRESSED_IMAGE, IMAGE

PATTERNS = ("rggb", "bggr", "gbrg", "grbg")


@pytest.fixture(scope="module")
def node(running_node):
    # The fast path's masks do not depend on earlier frames, so equal pictures must give equal masks.
    with running_node(mode="fast") as node:
        yield node


@pytest.fixture(scope="module")
def segmenter(tiny_model):
    with Segmenter(Settings(model=tiny_model, mode="fast", backend="cpu", precision="fp32")) as segmenter:
        yield segmenter


@pytest.fixture
def camera(probe, node, street):
    camera = probe.camera(node)
    camera.segment(street)
    return camera


def image(pixels, encoding, **overrides):
    from foveanet_ros.ros.messages import make

    return make(IMAGE, **image_fields(pixels, encoding) | overrides)


def mosaic(rgb, pattern):
    samples = np.empty(rgb.shape[:2], np.uint8)
    for (row, column), color in zip(np.ndindex(2, 2), pattern, strict=True):
        samples[row::2, column::2] = rgb[row::2, column::2, "rgb".index(color)]
    return samples


def yuv(rgb, encoding):
    """Lays the planes out by each format's definition."""
    height, width = rgb.shape[:2]
    y, chroma = np.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), [height])
    u, v = chroma.reshape(2, height // 2, width // 2)
    if encoding.startswith("nv"):
        pairs = np.dstack((u, v) if encoding == "nv12" else (v, u)).reshape(-1, width)
        return image(np.vstack((y, pairs)), encoding, height=height)
    pairs = np.dstack((u, v)).reshape(-1, width).repeat(2, axis=0)
    return image(np.dstack((pairs, y) if encoding == "yuv422" else (y, pairs)), encoding)


def test_colour_encodings_give_the_mask_of_bgr8(camera, bridge, street, segmenter):
    rgba = np.dstack((street, np.full(street.shape[:2], 255, np.uint8)))
    expected = segmenter.segment(street).mask
    for name, pixels in {
        "rgb": street,
        "bgr": street[..., ::-1],
        "rgba": rgba,
        "bgra": rgba[..., [2, 1, 0, 3]],
    }.items():
        deep = pixels.astype(np.uint16) << 8 | 0x55
        for bits, samples in ((8, pixels), (16, deep.astype("<u2")), (16, deep.astype(">u2"))):
            message = bridge.cv2_to_imgmsg(samples, f"{name}{bits}")
            assert np.array_equal(decode(message).rgb(), street), (name, samples.dtype)
            assert np.array_equal(bridge.imgmsg_to_cv2(camera.step(message)), expected), (name, samples.dtype)


def test_grey_and_bayer_cameras_at_every_depth(camera, bridge, street, segmenter):
    grey = cv2.cvtColor(street, cv2.COLOR_RGB2GRAY)
    cameras = {"mono": (grey, np.dstack([grey] * 3))} | {f"bayer_{p}": (mosaic(street, p), street) for p in PATTERNS}
    for name, (samples, truth) in cameras.items():
        message = bridge.cv2_to_imgmsg(samples, f"{name}8")
        picture = decode(message).rgb()
        assert cv2.absdiff(picture, truth).mean() < 4, name
        if name != "bayer_grbg":  # PyPI's cv_bridge misspells that one in its table.
            assert np.array_equal(picture, bridge.imgmsg_to_cv2(message, "rgb8")), name
        mask = bridge.imgmsg_to_cv2(camera.step(message))
        assert (mask == segmenter.segment(truth).mask).mean() > 0.8, name
        for bits in (10, 12, 16):
            camera.step(image(np.zeros((240, 320, 3), np.uint16), "rgb16"))  # Another mode, so a new range.
            deep = bridge.cv2_to_imgmsg(samples.astype(np.uint16) << (bits - 8), f"{name}16")
            assert np.array_equal(bridge.imgmsg_to_cv2(camera.step(deep)), mask), (name, bits)


def test_a_deep_camera_keeps_its_scale_in_a_tunnel(camera, bridge, street, segmenter):
    for picture in (street[:200], street[:200] // 5):
        mask = camera.step(image(picture.astype(np.uint16) << 8, "rgb16"))
        assert np.array_equal(bridge.imgmsg_to_cv2(mask), segmenter.segment(picture).mask)


def test_yuv_cameras(camera, bridge, street, segmenter):
    expected = segmenter.segment(street).mask
    for encoding in ("yuv422", "yuv422_yuy2", "nv12", "nv21"):
        message = yuv(street, encoding)
        assert cv2.absdiff(decode(message).rgb(), street).mean() < 3, encoding
        assert (bridge.imgmsg_to_cv2(camera.step(message)) == expected).mean() > 0.85, encoding


def test_padded_rows_give_the_same_mask(camera, street):
    padded = np.pad(street.reshape(240, -1), ((0, 0), (0, 13)), constant_values=255)
    assert camera.step(image(padded, "rgb8", width=320)).data == camera.step(street).data


def test_bad_frames_are_refused_by_name_and_the_next_one_works(camera, probe, node, street):
    refusals = {
        "'16UC1' is a depth image": image(np.ones((4, 4), np.uint16), "16UC1"),
        "'32FC1' is a depth image": image(np.ones((4, 4), np.float32), "32FC1"),
        "is truncated": image(street, "rgb8", height=241),
        "but its rows take": image(street, "rgb8", height=239),
        "is empty": image(street, "rgb8", width=0, height=0),
        "over the limit of 8192": image(street, "rgb8", width=100_000, height=100_000, step=300_000),
        "a step of 7 bytes": image(street, "rgb8", step=7),
        "'h264' is not supported": image(street, "h264"),
    }
    expected = camera.step(street).data
    for name, message in refusals.items():
        header = camera.send(message)
        probe.wait(lambda name=name: name in node.log)
        assert camera.step(street).data == expected
        assert not camera.answers(header, "segmentation")
    assert "Traceback" not in node.log


def test_a_message_that_is_itself_damaged_does_not_stop_the_node(camera, probe, street):
    from rclpy.serialization import serialize_message

    whole = serialize_message(image(street, "rgb8"))
    for damaged in (whole[:10], whole[:1000], whole.replace(b"rgb8", b"\xff\xfe\xfd\xfc", 1)):
        camera.publisher.publish(damaged)
        probe.linger(0.1)
        assert camera.segment(street).width == 320


def test_masks_and_fovea_line_up_as_the_size_changes(camera, bridge, street, segmenter):
    camera.segment(street, "segmentation", "fovea")
    for width, height in ((641, 479), (1242, 375), (240, 426), (3840, 2160), (320, 240)):
        picture = cv2.resize(render(0, 320, 320 * height // width).image, (width, height))
        mask, fovea = camera.step(picture, "segmentation", "fovea")
        expected = segmenter.segment(picture)
        assert np.array_equal(bridge.imgmsg_to_cv2(mask), expected.mask)
        assert (mask.width, mask.height) == (width, height)
        roi, window = fovea.roi, expected.fovea
        assert (roi.x_offset, roi.y_offset, roi.width, roi.height) == (window.x, window.y, window.width, window.height)
        assert roi.x_offset + roi.width <= width and roi.y_offset + roi.height <= height
        assert (roi.width, roi.height) == pytest.approx((width / 2, height / 2), rel=0.02)


def test_a_compressed_topic_is_found_without_a_setting(probe, start_node, bridge, street, segmenter):
    node = start_node("unzipping", mode="fast", cameras=["zipped"])
    camera = probe.camera(node, "zipped", type_name=COMPRESSED_IMAGE)
    for suffix, format in (("jpg", "jpg"), ("png", "png"), ("jpg", "rgb8; jpeg compressed bgr8")):
        message = bridge.cv2_to_compressed_imgmsg(street[..., ::-1], suffix)
        message.format = format
        picture = bridge.compressed_imgmsg_to_cv2(message, "rgb8")
        assert np.array_equal(decode(message).rgb(), picture)
        assert np.array_equal(bridge.imgmsg_to_cv2(camera.segment(message)), segmenter.segment(picture).mask)

    del message.data[4000:7000]
    camera.send(message)
    probe.wait(lambda: "is damaged or truncated" in node.log)

    message.format = "16UC1; compressedDepth png"
    camera.send(message)
    probe.wait(lambda: "compressedDepth png' is a depth image" in node.log)

    probe.node.destroy_publisher(camera.publisher)
    camera.publisher = probe.publisher("/zipped/image_raw", IMAGE)
    assert camera.segment(street).width == 320, "the driver came back with another type"


@pytest.mark.parametrize("publisher", ["RELIABLE", "BEST_EFFORT"])
@pytest.mark.parametrize("subscriber", ["RELIABLE", "BEST_EFFORT"])
def test_every_pair_of_reliabilities_connects(probe, node, street, publisher, subscriber):
    from rclpy.qos import QoSProfile, ReliabilityPolicy

    camera = probe.camera(node, qos=QoSProfile(depth=5, reliability=ReliabilityPolicy[publisher]))
    camera.listen("segmentation", qos=QoSProfile(depth=5, reliability=ReliabilityPolicy[subscriber]))

    def reliabilities():
        return [info.qos_profile.reliability.name for info in probe.node.get_subscriptions_info_by_topic(topic)]

    topic = camera.publisher.topic_name
    assert camera.segment(street).width == 320
    probe.wait(lambda: reliabilities() == [publisher], meanwhile=lambda: camera.send(street))
