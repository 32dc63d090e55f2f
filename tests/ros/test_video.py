"""Cameras that send H.264, H.265 or AV1, through the real node."""

import itertools
import os
import time

import numpy as np
import pytest

from foveanet_ros import Segmenter, Settings
from foveanet_ros.media.codecs.messages import COMPRESSED_VIDEO, FFMPEG_PACKET
from foveanet_ros.topics import COMPRESSED_IMAGE
from tests.media.packets import FRAMES, KEY_INTERVAL, STREAMS, packets_of, panned
from tests.ros.other_packages import install

WARN = 1
CAMERAS = [f"camera{number}" for number in range(8)]
_unused = iter(CAMERAS)


@pytest.fixture(scope="module")
def node(running_node):
    with pytest.MonkeyPatch.context() as patch:
        install(FFMPEG_PACKET, patch)
        install(COMPRESSED_VIDEO, patch)
        with running_node(rigged=True, mode="fast", cameras=CAMERAS, warn_after=0.5) as node:
            yield node


class VideoCamera:
    """Each test has a camera of its own, so that the counts are its own."""

    def __init__(self, probe, node, stream, type_name=COMPRESSED_IMAGE):
        self.camera = probe.camera(node, next(_unused), type_name=type_name, qos=100)
        self.masks = self.camera.listen("segmentation")
        self._probe, self._type, self._format = probe, type_name, STREAMS[stream][0]
        self.packets = packets_of(stream)
        probe.wait(self.camera.publisher.get_subscription_count)
        self.camera.status()  # By now both ends have found each other.

    def send(self, index, data):
        from builtin_interfaces.msg import Time
        from std_msgs.msg import Header

        from foveanet_ros.ros.messages import make

        header = Header(stamp=Time(sec=100 + index), frame_id="video")
        fields = {
            COMPRESSED_IMAGE: {"header": header, "format": self._format},
            FFMPEG_PACKET: {"header": header, "encoding": self._format, "pts": index},
            COMPRESSED_VIDEO: {"timestamp": header.stamp, "frame_id": "video", "format": self._format},
        }
        self.camera.publisher.publish(make(self._type, data=data, **fields[self._type]))

    def play(self, packets, period=0.03):
        for packet in packets:
            self.send(*packet)
            self._probe.linger(period)

    def segmented(self):
        return [mask.header.stamp.sec - 100 for mask in self.masks]

    def counts(self, received):
        """Once each packet is accounted for."""
        ways = ("segmented", "dropped", "skipped")
        status = self.camera.status(lambda status: sum(int(status[f"frames {way}"]) for way in ways) == received)
        assert int(status["frames received"]) == received
        return {way: int(status[f"frames {way}"]) for way in ways}


@pytest.mark.parametrize(
    ("stream", "type_name"),
    [("h264", COMPRESSED_IMAGE), ("h265 with B-frames", FFMPEG_PACKET), ("av1", COMPRESSED_VIDEO)],
)
def test_each_mask_has_its_own_frames_stamp(probe, node, stream, type_name):
    video = VideoCamera(probe, node, stream, type_name)
    overlays = video.camera.listen("overlay")
    rounds = itertools.count(step=FRAMES)

    def play_again():
        start = next(rounds)
        video.play((start + index, data) for index, data in video.packets)

    probe.wait(lambda: len(overlays) >= 10, play_again, period=0)
    assert video.segmented() == sorted(set(video.segmented()))
    assert {mask.header.frame_id for mask in video.masks} == {"video"}
    for overlay in overlays:
        shown = np.frombuffer(overlay.data, np.uint8)
        likeness = [np.corrcoef(shown, panned(index).ravel())[0, 1] for index in range(FRAMES)]
        assert np.argmax(likeness) == (overlay.header.stamp.sec - 100) % FRAMES


def test_a_slow_computer_decodes_every_packet_and_segments_the_newest(probe, node, tiny_model):
    import av

    video = VideoCamera(probe, node, "h264")
    node.rig(slow={"fast": 0.3})
    video.play(video.packets, period=0)
    counts = video.counts(FRAMES)
    node.rig()
    assert counts["skipped"] == 0 and counts["dropped"] >= FRAMES / 2
    probe.wait(lambda: FRAMES - 1 in video.segmented())

    decoder = av.CodecContext.create("h264", "r")
    *_, last = itertools.chain.from_iterable(decoder.decode(av.Packet(data)) for _, data in video.packets)
    with Segmenter(Settings(model=tiny_model, mode="fast", backend="cpu", precision="fp32")) as segmenter:
        assert bytes(video.masks[-1].data) == segmenter.segment(last.to_ndarray(format="rgb24")).mask.tobytes()


def test_a_late_start_waits_for_a_key_frame_and_counts_what_it_skipped(probe, node):
    video = VideoCamera(probe, node, "h264")
    video.play(video.packets[5:])
    assert video.counts(FRAMES - 5)["skipped"] == KEY_INTERVAL - 5
    assert min(probe.wait(video.segmented)) >= KEY_INTERVAL
    assert f"{video.camera.name}: Skipped" not in node.log


def test_no_mask_is_made_between_a_lost_packet_and_the_next_key_frame(probe, node):
    video = VideoCamera(probe, node, "h264")
    video.play(video.packets[:4] + video.packets[5:])
    assert video.counts(FRAMES - 1)["skipped"] == KEY_INTERVAL - 5
    probe.wait(lambda: FRAMES - 1 in video.segmented())
    assert not set(video.segmented()) & set(range(4, KEY_INTERVAL))
    assert f"{video.camera.name}: Skipped a frame. An earlier packet is lost" in node.log


def test_a_stream_without_key_frames_is_reported(probe, node):
    video = VideoCamera(probe, node, "h264")
    packets = itertools.cycle(video.packets[1:KEY_INTERVAL])
    status = video.camera.status(lambda status: "no pictures" in status["message"], lambda: video.send(*next(packets)))
    assert status["level"] == WARN and "key frame" in status["message"]
    assert not video.masks


def test_a_type_whose_package_is_missing_is_named(probe, node, start_node, monkeypatch):
    paths = os.environ["PYTHONPATH"].split(os.pathsep)
    if not any("foxglove_msgs-" in path for path in paths):
        pytest.skip("needs a ROS 2 without foxglove_msgs")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(path for path in paths if "foxglove_msgs-" not in path))
    bare = start_node("bare", mode="fast", camera={"topic": "/camera/image/foxglove"}, warn_after=0.1)
    camera = probe.camera(bare, topic="/camera/image/foxglove", type_name=COMPRESSED_VIDEO)
    camera.status(lambda status: "Install and source the package foxglove_msgs" in status["message"])


def test_packets_that_waited_too_long_are_skipped_and_the_next_key_frame_is_decoded(ros):
    from types import SimpleNamespace

    from foveanet_ros.node.arrival import Arrival
    from foveanet_ros.node.health import Health
    from foveanet_ros.node.mailbox import Mailbox
    from foveanet_ros.node.video import VideoThread

    mailbox, health = Mailbox(), Health("slow")
    thread = VideoThread("slow", mailbox, health)
    for index, data in packets_of("h264")[: KEY_INTERVAL + 1]:
        arrived = time.monotonic() + (-60 if index in (3, 4) else 60)
        thread.put(Arrival(SimpleNamespace(format="h264", data=data), index, "", arrived, None, None, None))
    while (stamp := mailbox.take().stamp) != KEY_INTERVAL:
        assert stamp < 3
    thread.close()
    assert health.counts["frames skipped"] == KEY_INTERVAL - 3
