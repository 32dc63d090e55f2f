import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from foveanet_ros.media.codecs.decoder import Picture
from foveanet_ros.media.codecs.messages import PacketDecoder, is_video
from tests.media.packets import FRAMES, KEY_INTERVAL, STREAMS, encode, packets_of, panned


def decode(packets, format_name, decoder=None):
    """The pictures and the reasons for the rest, by label."""
    decoder, outcomes = decoder or PacketDecoder(), []
    for label, data in packets:
        outcomes += decoder.decode(SimpleNamespace(format=format_name, data=np.frombuffer(data, np.uint8)), label)
    outcomes += decoder.finish()
    assert sorted(item.label for item in outcomes) == sorted(label for label, _ in packets if label is not None)
    pictures = {item.label: item.frame().rgb() for item in outcomes if isinstance(item, Picture)}
    return pictures, {item.label: item.reason for item in outcomes if not isinstance(item, Picture)}


@pytest.mark.parametrize("stream", STREAMS)
def test_every_picture_comes_in_order_with_its_own_packets_label(stream):
    pictures, skipped = decode(packets_of(stream), STREAMS[stream][0])
    assert (list(pictures), skipped) == (list(range(FRAMES)), {})
    for index, picture in pictures.items():
        errors = [np.abs(picture.astype(int) - panned(other)).mean() for other in range(FRAMES)]
        assert np.argmin(errors) == index and errors[index] < 15


@pytest.mark.parametrize("stream", ["h264", "h265", "av1"])
def test_without_b_frames_no_picture_is_held_back(stream):
    decoder = PacketDecoder()
    for index, data in packets_of(stream):
        (picture,) = decoder.decode(SimpleNamespace(encoding=stream, pts=index, data=data), index)
        assert picture.label == index and decoder.waiting_for is None


@pytest.mark.parametrize("stream", STREAMS)
def test_after_any_loss_no_wrong_picture_comes_and_the_next_key_frame_does(stream):
    packets, name = packets_of(stream), STREAMS[stream][0]
    whole, _ = decode(packets, name)
    for first in range(FRAMES):
        for count in (1, 3):
            pictures, skipped = decode(packets[:first] + packets[first + count :], name)
            assert [index for index in pictures if not np.array_equal(pictures[index], whole[index])] == []
            assert all("key frame" in reason or "decoded" in reason for reason in skipped.values())
            if first + count < KEY_INTERVAL - 3:
                assert set(range(KEY_INTERVAL, FRAMES)) <= pictures.keys()


@pytest.mark.parametrize("stream", ["h264", "h265", "av1"])
def test_a_late_start_waits_for_a_key_frame(stream):
    pictures, skipped = decode(packets_of(stream)[5:], stream)
    assert list(pictures) == list(range(KEY_INTERVAL, FRAMES))
    assert set(skipped.values()) == {"The stream began after the key frame that this frame needs."}


@pytest.mark.parametrize("stream", ["h264", "h264 interlaced", "av1"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: b"\xffJFIF"])
def test_a_damaged_packet_costs_the_frames_up_to_the_next_key_frame(stream, damage):
    packets = list(packets_of(stream))
    packets[4] = 4, damage(packets[4][1])
    _, skipped = decode(packets, STREAMS[stream][0])
    assert sorted(skipped) == list(range(4, KEY_INTERVAL))


def test_parameters_that_are_sent_once_in_a_message_of_their_own_outlast_a_loss():
    packets = []
    for index, data in packets_of("h264"):
        parameters, code, picture = data.rpartition(b"\x00\x00\x01")
        packets += [(None, parameters)] if index == 0 else []
        packets += [(index, code + picture)] if index != 3 else []
    assert sorted(decode(packets, "h264")[1]) == list(range(4, KEY_INTERVAL))


def test_a_stream_without_key_frames_heals_by_intra_refresh():
    options = {"x264-params": "intra-refresh=1:bframes=0:scenecut=0:ref=1", "g": "6"}
    packets = encode([panned(index) for index in range(60)], options=options)
    whole, pictures = decode(packets, "h264")[0], decode(packets[:8] + packets[9:], "h264")[0]
    assert 9 not in pictures and set(range(20, 60)) <= pictures.keys()
    assert all(np.abs(pictures[index].astype(int) - whole[index]).mean() < 2 for index in pictures)


def test_a_camera_may_restart_with_another_codec_or_size():
    decoder = PacketDecoder()
    assert len(decode(packets_of("h265"), "h265", decoder)[0]) == FRAMES
    small = [(index + FRAMES, data) for index, data in encode([panned(0)[:32]] * 2)]
    pictures, skipped = decode(packets_of("h264") + small, "h264", decoder)
    assert (pictures[FRAMES + 1].shape, skipped) == ((32, 64, 3), {})


@pytest.mark.parametrize("stream", STREAMS)
def test_garbage_never_raises_or_goes_uncounted(stream):
    random = np.random.default_rng(0)
    for _ in range(20):
        packets = list(packets_of(stream))
        position = random.integers(FRAMES)
        label, data = packets[position]
        # Behind what marks it as a picture, since a packet without one is no frame.
        start = min(data.rfind(b"\x00\x00\x01") + random.integers(9, 40), len(data))
        packets[position] = label, data[:start] + random.bytes(6) + data[start + 6 :]
        decoder, count = PacketDecoder(), 0
        for label, data in packets:
            count += len(decoder.decode(SimpleNamespace(format=STREAMS[stream][0], data=data), label))
        assert count + len(decoder.finish()) == FRAMES


@pytest.mark.parametrize(("stream", "named"), list(itertools.permutations(["h264", "h265", "av1"], 2)))
def test_a_stream_under_another_codecs_name_is_listed_whole(stream, named):
    assert len(decode(packets_of(stream), named)[1]) == FRAMES


def test_another_codec_is_named():
    assert not is_video(SimpleNamespace(format="rgb8; jpeg compressed bgr8"))
    assert is_video(SimpleNamespace(format="vp9"))
    assert "'vp9' is not supported" in decode([(0, b"data")], "vp9")[1][0]
