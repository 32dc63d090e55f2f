from pathlib import Path

import av
import numpy as np
import pytest

from foveanet_ros.media.recording import RecordingError, StampedFrame, Unreadable
from foveanet_ros.media.video import Video
from foveanet_ros.media.video_writer import VideoWriter
from tests.media.recordings import cut_off, noise, write_video

RED = (200, 30, 60)


def flat(color, width=64, height=48):
    return np.full((height, width, 3), color, np.uint8)


def read_whole(path):
    frames = list(Video(path).frames())
    assert [item for item in frames if isinstance(item, Unreadable)] == []
    return frames


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("a.MP4", "libx264", "yuv420p"),
        ("a.mov", "libx264", "yuv420p10le"),
        ("a.mkv", "libx264", "yuv444p"),
        ("a.ts", "libx264", "yuv420p"),
        ("a.h264", "libx264", "yuv420p"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj420p"),
    ],
)
def test_every_frame_comes_in_order_with_its_colour_and_time(tmp_path, name, codec, pixels):
    colors = [(20 * index, 60, 220 - 20 * index) for index in range(12)]
    frames = read_whole(write_video(tmp_path / name, list(map(flat, colors)), codec=codec, pixels=pixels))
    assert [frame.time for frame in frames] == [index * 10**8 for index in range(12)]
    assert np.abs(np.array([frame.frame.rgb()[20, 20] for frame in frames], int) - colors).max() <= 6


def test_a_phone_video_keeps_its_odd_size_and_uneven_times(tmp_path):
    times = [0, 33, 50, 400, 433, 1500]
    frames = read_whole(write_video(tmp_path / "phone.mp4", [flat(RED, 65, 37)] * 6, times, sound=3.0))
    assert [frame.time for frame in frames] == [time * 10**6 for time in times]
    assert frames[0].frame.rgb().shape == (37, 65, 3)


@pytest.mark.parametrize(("rotation", "corner"), [(0, (0, 0)), (-90, (0, -1)), (180, (-1, -1)), (90, (-1, 0))])
def test_it_is_turned_as_a_player_turns_it(tmp_path, rotation, corner):
    picture = flat(0)
    picture[:16, :16] = 255
    (frame,) = read_whole(write_video(tmp_path / "phone.mov", [picture], rotation=rotation))
    assert frame.frame.rgb().shape[:2] == ((64, 48) if rotation % 180 else (48, 64))
    assert frame.frame.rgb()[corner].min() > 240


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {"codec": "mjpeg", "pixels": "yuvj420p"})],
)
@pytest.mark.parametrize("fraction", [0.5, 0.9])
def test_a_cut_off_video_gives_what_is_left_and_says_so(tmp_path, name, options, fraction):
    path = write_video(tmp_path / name, [noise(index) for index in range(30)], **options)
    cut_off(path, fraction)
    items = list(Video(path).frames())
    assert 30 * fraction - 5 <= sum(isinstance(item, StampedFrame) for item in items) < 30
    assert any(isinstance(item, Unreadable) for item in items)


def test_a_file_that_is_no_video_is_refused(tmp_path):
    (tmp_path / "text.mp4").write_text("hello")
    with pytest.raises(RecordingError, match="not a readable video"):
        Video(tmp_path / "text.mp4")


def test_a_name_with_a_colon_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with VideoWriter(Path("drive:12.mp4")) as writer:
        writer.write(flat(RED), 0)
    assert len(read_whole(Path("drive:12.mp4"))) == 1


def test_the_writer_makes_what_browsers_play(tmp_path):
    times = [5 * 10**18 + step * 10**7 for step in (0, 10, 13, 90)]
    with VideoWriter(path := tmp_path / "overlay.mp4") as writer:
        for time in times:
            writer.write(flat(RED, 65, 37), time)
    with av.open(str(path)) as container:
        context = container.streams.video[0].codec_context
        assert (context.name, context.pix_fmt, context.width, context.height) == ("h264", "yuv420p", 66, 38)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    frames = read_whole(path)
    assert [frame.time for frame in frames] == [time - times[0] for time in times]
    assert np.abs(frames[0].frame.rgb()[10, 10].astype(int) - RED).max() <= 3


def test_the_writer_goes_on_through_jumps_in_time_and_size(tmp_path):
    with VideoWriter(path := tmp_path / "overlay.mp4") as writer:
        for time, width in [(10**9, 64), (10**9, 128), (0, 24), (10**18, 64), (10**18 + 1, 64)]:
            writer.write(flat(255, width), time)
    white = [(frame.frame.rgb()[..., 1] > 128).mean() for frame in read_whole(path)]
    assert white == pytest.approx([1, 1 / 2, 24 / 64, 1, 1], abs=0.01)
