"""Every camera of a bag is read or named, whatever wrote it."""

import logging

import numpy as np
import pytest

from foveanet_ros.media.bags.reader import Bag, NoCameraError
from foveanet_ros.media.recording import RecordingError
from tests.media.packets import FRAMES, KEY_INTERVAL, STREAMS, packets_of, panned
from tests.media.recordings import (
    CAMERA,
    CARRIERS,
    DELAY,
    carry,
    compressed,
    entry,
    noise,
    protobuf,
    read_frames,
    stamp,
    write_bag,
    write_mcap,
)

GREY = np.full((48, 64), 1200, np.uint16)


@pytest.mark.parametrize("stream", ["h264 with B-frames", "h265", "av1"])
@pytest.mark.parametrize("carrier", CARRIERS)
def test_a_camera_that_sends_video_gives_each_frame_with_its_own_stamp(tmp_path, carrier, stream):
    frames, problems = read_frames(
        write_mcap(tmp_path / "a.mcap", carry(carrier, packets_of(stream), STREAMS[stream][0]))
    )
    assert problems == []
    assert [(frame.stamp, frame.time, frame.frame_id) for frame in frames] == [
        (stamp(index), stamp(index) + DELAY, "optical") for index in range(FRAMES)
    ]
    assert max(np.abs(frame.frame.rgb().astype(int) - panned(index)).mean() for index, frame in enumerate(frames)) < 15


def test_each_frame_that_a_late_start_or_a_damaged_message_costs_is_listed(tmp_path):
    messages = carry("FFMPEGPacket", packets_of("h264"), "libx264")
    messages[20] = *messages[20][:4], b"\0\1\0\0"
    frames, problems = read_frames(write_mcap(tmp_path / "a.mcap", messages[3:]))
    assert [(frame.stamp, frame.time) for frame in frames] == [
        (stamp(index), stamp(index) + DELAY) for index in range(KEY_INTERVAL, 20)
    ]
    assert [item.where for item in problems] == [f"{CAMERA}, frame {index}" for index in (*range(9), *range(17, 21))]


@pytest.mark.parametrize("carrier", ["ros1", "CompressedVideo", "json", "protobuf"])
def test_pictures_in_ros1_or_foxglove_messages(tmp_path, carrier):
    messages = carry(carrier, compressed(map(noise, range(3))), "png")
    messages[1] = *messages[1][:4], messages[1][4][:50]
    path = write_mcap(tmp_path / "a.mcap", messages)
    frames, (problem,) = read_frames(path)
    assert [frame.stamp for frame in frames] == [stamp(0), stamp(2)] and "no valid" in problem.reason
    assert np.array_equal(frames[1].frame.rgb(), noise(2))
    assert b"optical\0" in next(Bag(path).messages()).cdr()


def test_foxgloves_raw_image(tmp_path):
    data = protobuf({1: {1: 5}, 2: 64, 3: 48, 4: b"rgb8", 5: 192, 6: noise(0).tobytes()})
    (frame,), _ = read_frames(write_mcap(tmp_path / "a.mcap", [("/a", "foxglove.RawImage", "protobuf", 1, data)]))
    assert frame.stamp == 5 * 10**9 and np.array_equal(frame.frame.rgb(), noise(0))


@pytest.mark.parametrize(
    ("schema", "encoding"),
    [
        ("theora_image_transport/msg/Packet", "cdr"),
        ("foxglove.CompressedImage", "flatbuffer"),
        ("sensor_msgs/msg/Image", "json"),
        ("apollo.drivers.CompressedImage", "protobuf"),
    ],
)
def test_an_image_topic_that_cannot_be_read_is_named_with_its_remedy(tmp_path, schema, encoding):
    unsupported = [("/rear", schema, encoding, time, b"?") for time in range(2)]
    both = write_mcap(tmp_path / "both.mcap", unsupported + carry("CompressedImage", compressed([noise(0)]), "png"))
    (_,), (problem,) = read_frames(both)
    assert (problem.where, problem.frames) == ("/rear", 2) and "Convert the topic" in problem.reason
    assert read_frames(both, [CAMERA])[1] == []
    with pytest.raises(RecordingError, match=r"/rear: .* is not supported") as refusal:
        Bag(write_mcap(tmp_path / "alone.mcap", unsupported))
    assert not isinstance(refusal.value, NoCameraError)


def test_theora_beside_its_own_camera_is_no_loss(tmp_path):
    theora = [(f"{CAMERA}/theora", "theora_image_transport/msg/Packet", "cdr", 1, b"?")]
    png = carry("CompressedImage", compressed([noise(0)]), "png", f"{CAMERA}/compressed")
    assert read_frames(write_mcap(tmp_path / "a.mcap", theora + png))[1] == []


def test_depth_that_is_called_mono16_is_passed_over_unless_it_is_named(tmp_path, caplog):
    depth = ["/device_0/sensor_0/Depth_0/image/data", "/camera/aligned_depth_to_color/image_raw", "/os/range_image"]
    cameras = ["/depth_camera/ir/image_raw", "/long_range_camera/image_raw", "/thermal/image"]
    bag = write_bag(tmp_path / "a", [entry(0, GREY, topic, "mono16") for topic in depth + cameras], "ros1")
    with caplog.at_level(logging.INFO, "foveanet_ros"):
        assert list(Bag(bag).cameras) == cameras
    assert all(f"{topic}, which seems to hold depth" in caplog.text for topic in depth)
    assert [frame.camera for frame in read_frames(bag, depth[:1])[0]] == depth[:1]
