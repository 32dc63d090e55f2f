"""The player in the test's own process, for the forms that cameras come in."""

import numpy as np
import pytest

from foveanet_ros.media.encodings import decode
from foveanet_ros.media.inputs import open_recording
from foveanet_ros.topics import COMPRESSED_IMAGE, IMAGE
from tests.media.packets import FRAMES, packets_of, panned
from tests.media.recordings import CAMERA, carry, compressed, stamp, stamp_of, write_mcap, write_tracks


@pytest.fixture
def play(probe, subscribe):
    """Gives the player, its cues, and what arrived on the first camera's topic."""
    from foveanet_ros.replay.player import Player

    def play(path, type_name=IMAGE, **options):
        recording = open_recording(path)
        player = Player(probe.node, recording, **options)
        messages = subscribe(player.cameras[0].topic_name, type_name)
        probe.wait(player.cameras[0].get_subscription_count)
        cues = []
        for cue in player.play(rate=100):
            cues.append(cue)
            probe.linger(0.005, period=0.005)
        probe.wait(lambda: len(messages) == sum(cue.topic == next(iter(recording.cameras)) for cue in cues))
        return player, cues, messages

    return play


@pytest.mark.parametrize("carrier", ["CompressedImage", "ros1"])
def test_video_packets_reach_the_node_as_they_were_recorded(carrier, tmp_path, play):
    packets = packets_of("h264 with B-frames")
    _, _, messages = play(write_mcap(tmp_path / "a.mcap", carry(carrier, packets, "h264")), COMPRESSED_IMAGE)
    assert [(stamp_of(message), bytes(message.data)) for message in messages] == [
        (stamp(index), data) for index, data in packets
    ]


@pytest.mark.parametrize("carrier", ["FFMPEGPacket", "CompressedVideo", "json"])
def test_video_whose_message_type_is_not_installed_is_decoded(carrier, tmp_path, play, monkeypatch):
    monkeypatch.setattr("foveanet_ros.replay.cues.is_installed", lambda name: name.startswith("sensor_msgs/"))
    _, _, images = play(write_mcap(tmp_path / "a.mcap", carry(carrier, packets_of("h264 with B-frames"), "h264")))
    assert [stamp_of(image) for image in images] == [stamp(index) for index in range(FRAMES)]
    assert np.abs(decode(images[-1]).rgb().astype(int) - panned(FRAMES - 1)).mean() < 15


def test_frames_that_a_decoder_holds_back_do_not_turn_the_clock_back(tmp_path, play):
    video = carry("CompressedImage", packets_of("h264 with B-frames"), "h264")
    pictures = carry("protobuf", compressed(map(panned, range(FRAMES))), "png", "/rear")
    bag = write_mcap(tmp_path / "a.mcap", sorted(video + pictures, key=lambda message: message[3]))
    _, cues, _ = play(bag, frame_by_frame=True, clock=True)
    assert len(cues) == 2 * FRAMES
    assert [cue.time for cue in cues] == sorted(cue.time for cue in cues)


def test_a_camera_that_cannot_be_played_is_named(tmp_path, play, caplog):
    theora = [("/rear", "theora_image_transport/msg/Packet", "cdr", 1, b"?")]
    player, _, _ = play(write_mcap(tmp_path / "a.mcap", theora + carry("json", compressed([panned(0)]), "png")))
    assert player.unreadable == 1
    assert "Not played: /rear" in caplog.text


@pytest.mark.parametrize("first", [None, "/front/image"])
def test_each_track_of_a_video_has_its_own_topic(first, tmp_path, play):
    video = write_tracks(tmp_path / "a.mp4", [[panned(0)] * 3, [panned(1)] * 2])
    player, cues, _ = play(video, topic=first)
    assert [camera.topic_name for camera in player.cameras] == [first or CAMERA, "/camera2/image_raw"]
    assert sorted(cue.topic for cue in cues) == ["camera"] * 3 + ["camera2"] * 2
