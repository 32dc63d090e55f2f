import signal
import sys

import numpy as np
import pytest

from foveanet_ros.cli.main import main
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.encodings import decode
from foveanet_ros.media.inputs import open_recording
from foveanet_ros.media.video_writer import VideoWriter
from foveanet_ros.observation import SECOND
from foveanet_ros.topics import IMAGE
from tests.media.packets import FRAMES, packets_of
from tests.media.recordings import carry, stamp, write_mcap

PLAY = (sys.executable, "-m", "foveanet_ros", "play")


def nanoseconds(time):
    return time.sec * SECOND + time.nanosec


def test_a_folder_is_played_in_order_at_the_chosen_rate(folder, start, subscribe, probe):
    images = subscribe("/front/image")
    player = start(*PLAY, folder, "--topic", "/front/image", "--wait", "--frame-rate", 5, "--rate", 0.5)
    probe.wait(lambda: len(images) == 5)

    assert player.finish() == 0
    expected = [stamped.frame.rgb().tobytes() for stamped in open_recording(folder).frames()]
    assert [bytes(image.data) for image in images] == expected
    assert nanoseconds(images[-1].header.stamp) - nanoseconds(images[0].header.stamp) > 1.2 * SECOND


def test_a_video_loops_on_its_own_clock_until_ctrl_c(frames, tmp_path, start, subscribe, probe):
    with VideoWriter(tmp_path / "drive.mp4") as video:
        for index, frame in enumerate(frames[:3]):
            video.write(frame, index * SECOND // 10)
    images, clock = subscribe("/camera/image_raw"), subscribe("/clock", "rosgraph_msgs/msg/Clock")
    player = start(*PLAY, tmp_path / "drive.mp4", "--wait", "--loop", "--clock")
    probe.wait(lambda: len(images) >= 6 and len({nanoseconds(tick.clock) for tick in clock}) > 3)
    player.send_signal(signal.SIGINT)

    assert [nanoseconds(image.header.stamp) / SECOND for image in images[:6]] == [0, 0.1, 0.2] * 2
    assert all(0 <= nanoseconds(tick.clock) <= 0.2 * SECOND for tick in clock)
    assert player.finish() == 0  # A launch would report any other as an error.
    assert "Traceback" not in player.output


def test_only_the_chosen_camera_of_a_bag_is_played_and_never_its_commands(write_bag, frames, start, subscribe, probe):
    bag = write_bag({"/front/image_raw": frames, "/rear/image_raw": frames})
    images = subscribe("/rear/image_raw")
    start(*PLAY, bag, "--topic", "/rear/image_raw", "--wait", "--loop")
    probe.wait(lambda: len(images) >= 5)

    assert [bytes(image.data) for image in images[:5]] == [frame.tobytes() for frame in frames]
    assert nanoseconds(images[0].header.stamp) == next(Bag(bag).frames()).stamp
    assert probe.node.count_publishers("/front/image_raw") == probe.node.count_publishers("/brake") == 0


def test_frame_by_frame_serves_every_camera_and_passes_over_a_bad_frame(write_bag, frames, start, start_node, probe):
    bag = write_bag({"/front/image_raw": [*frames[:2], None, *frames[2:]], "/rear/image_raw": frames})
    node = start_node(cameras=["front", "rear"], mode="fast")
    player = start(*PLAY, bag, "--frame-by-frame", "--timeout", 120)

    assert player.finish() == 1
    assert "Played 10 frames." in player.output
    assert "Not played: /front/image_raw at 1700000000.200 s" in player.output
    for name in ("front", "rear"):
        status = probe.camera(node, name).status()
        assert (status["frames segmented"], status["frames dropped"]) == ("5", "0")


def test_frame_by_frame_without_a_node_says_what_it_waited_for(folder, start):
    player = start(*PLAY, folder, "--frame-by-frame", "--timeout", 0.5)
    assert player.finish() == 1
    assert "Waited 0.5 s for a FoveaNet node" in player.output


def test_a_loop_with_nothing_readable_ends(tmp_path, start):
    (tmp_path / "broken.png").write_bytes(b"\x89PNG")
    player = start(*PLAY, tmp_path / "broken.png", "--loop")
    assert player.finish() == 1
    assert "no frame that can be read" in player.output


@pytest.mark.parametrize("rate", ["0", "-1", "nan", "inf", "fast"])
def test_a_wrong_rate_is_refused(rate, folder, capsys):
    with pytest.raises(SystemExit):
        main(["play", str(folder), f"--rate={rate}"])
    assert "--rate" in capsys.readouterr().err


@pytest.mark.parametrize("source", ["sample", pytest.param("camvid", marks=pytest.mark.data)])
def test_replayed_masks_equal_the_offline_ones(
    source, request, write_bag, tiny_model, tmp_path, start, start_node, probe
):
    if source == "sample":
        pictures = request.getfixturevalue("frames")
    else:
        drive = open_recording(request.getfixturevalue("data") / "camvid-960x720" / "val")
        pictures = [stamped.frame.rgb() for stamped in drive.frames()]
    bag = write_bag({"/camera/image_raw": pictures})
    options = ["--model", str(tiny_model), "--backend", "cpu", "--precision", "fp32"]
    assert main(["segment", str(bag), "--output", str(tmp_path / "out"), *options]) == 0

    start_node()
    topics = [f"/foveanet/camera/{name}" for name in ("segmentation", "segmentation_refined")]
    live = {topic: probe.listen(topic, IMAGE, qos=200) for topic in topics}
    player = start(*PLAY, bag, "--frame-by-frame", "--timeout", 120)
    probe.wait(lambda: all(len(masks) == len(pictures) for masks in live.values()), patience=600)
    assert player.finish() == 0

    (output,) = (metadata.parent for metadata in (tmp_path / "out").rglob("metadata.yaml"))
    for topic, masks in live.items():
        offline = [message.deserialize() for message in Bag(output, [topic]).messages([topic])]
        for mask, expected in zip(masks, offline, strict=True):
            assert nanoseconds(mask.header.stamp) == nanoseconds(expected.header.stamp)
            assert np.array_equal(mask.data, expected.data)


@pytest.mark.data
@pytest.mark.parametrize("name", ["raw.bag", "compressed.bag"])
def test_a_robots_ros_1_bag_is_played(name, data, start, subscribe, probe):
    bag = Bag(data / "bags" / "spot" / name)
    first = next(bag.frames())
    images = subscribe(first.camera, bag.topics[first.camera])
    start(*PLAY, bag.path, "--topic", first.camera, "--wait")
    probe.wait(lambda: images)
    assert np.array_equal(decode(images[0]).rgb(), first.frame.rgb())


def test_frame_by_frame_gives_each_picture_of_a_video_camera_its_mask(tmp_path, start, start_node, probe):
    bag = write_mcap(tmp_path / "a.mcap", carry("ros1", packets_of("h264 with B-frames"), "h264"))
    start_node(mode="fast")
    masks = probe.listen("/foveanet/camera/segmentation", IMAGE)
    player = start(*PLAY, bag, "--frame-by-frame", "--timeout", 120)
    probe.wait(lambda: len(masks) == FRAMES)

    assert player.finish() == 0
    assert [nanoseconds(mask.header.stamp) for mask in masks] == [stamp(index) for index in range(FRAMES)]
