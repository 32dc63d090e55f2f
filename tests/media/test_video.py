import struct
from collections import Counter
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from foveanet_ros.media.recording import RecordingError, StampedFrame, Unreadable
from foveanet_ros.media.video import Video
from foveanet_ros.media.video_writer import VideoWriter
from tests.media.packets import X265, panned
from tests.media.recordings import cut_off, noise, write_tracks, write_video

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
        ("a.mp4", "libx265", "yuv420p"),
        ("a.mp4", "libsvtav1", "yuv420p"),
        ("a.flv", "libx264", "yuv420p"),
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


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda picture: picture.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda picture: picture[::-1, ::-1].swapaxes(0, 1)),
        ((0, 2, -2, 0), lambda picture: np.rot90(picture, -1)),
        ((0, 0, 0, 0), np.asarray),
        ((1, 1, 1, 1), np.asarray),
        ((0.866, 0.5, -0.5, 0.866), lambda picture: np.asarray(Image.fromarray(picture).rotate(-30, Image.BILINEAR))),
    ],
)
def test_every_display_matrix(tmp_path, matrix, shown):
    path = write_video(tmp_path / "a.mp4", [panned(0)[:48]])
    (stored,) = read_whole(path)
    a, b, c, d = (round(value * 2**16) for value in matrix)
    data, start = path.read_bytes(), path.read_bytes().index(b"tkhd") + 44
    path.write_bytes(data[:start] + struct.pack(">9i", a, b, 0, c, d, 0, 0, 0, 2**30) + data[start + 36 :])
    (frame,) = read_whole(path)
    assert np.abs(frame.frame.rgb().astype(int) - shown(stored.frame.rgb())).mean() < (3 if a % 2**16 else 1e-9)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
@pytest.mark.parametrize(("aspect", "turn", "shape"), [(2, 0, (64, 128)), (0.5, 0, (128, 64)), (2, 90, (128, 64))])
def test_pixels_become_square(tmp_path, suffix, aspect, turn, shape):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        stream.set_display_rotation(turn)

    frame = read_whole(write_tracks(tmp_path / f"a{suffix}", [[panned(0)] * 3], prepare=prepare))[0]
    assert frame.frame.rgb().shape[:2] == (shape[::-1] if turn and suffix == ".ts" else shape)  # TS has no matrix.


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_each_track_is_a_camera(tmp_path, suffix):
    path = write_tracks(tmp_path / f"a{suffix}", [[flat(RED)] * 4, [flat(0, 32)] * 3])
    assert Counter((frame.camera, frame.frame.width) for frame in read_whole(path)) == {
        ("camera", 64): 4,
        ("camera2", 32): 3,
    }
    assert {frame.camera for frame in Video(path, ["camera2"]).frames()} == {"camera2"}


def test_cover_art_is_no_camera(tmp_path):
    with av.open(str(path := tmp_path / "a.mp4"), "w") as container:
        cover, track = container.add_stream("png"), container.add_stream("libx264", rate=10)
        cover.pix_fmt, cover.disposition = "rgb24", av.stream.Disposition.attached_pic
        for stream in (cover, track):
            stream.width, stream.height = 64, 48
        for stream in (cover, track):
            container.mux([*stream.encode(av.VideoFrame.from_ndarray(flat(RED), "rgb24")), *stream.encode(None)])
    assert [frame.camera for frame in read_whole(path)] == ["camera"]


def test_a_gif_is_a_video(tmp_path):
    assert len(read_whole(write_tracks(tmp_path / "a.gif", [list(map(panned, range(5)))], "gif"))) == 5


@pytest.mark.parametrize("lose", [range(10, 20), range(13, 16), [0, 1]])
@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.ts", "libx264", {"sc_threshold": "0"}),
        ("a.mkv", "libx264", {"sc_threshold": "0"}),
        ("b.ts", "libx264", {"x264-params": "b-adapt=0:bframes=3:scenecut=0:open-gop=1"}),
        ("a.ts", "libx265", {"x265-params": f"{X265}:keyint=10:open-gop=0"}),
        ("a.ts", "mpeg2video", {"sc_threshold": "1000000000"}),
        ("a.webm", "libvpx-vp9", {"keyint_min": "10"}),
    ],
)
def test_a_gap_in_a_stream_is_counted_and_gives_no_wrong_picture(tmp_path, name, codec, options, lose):
    pictures = [panned(index) for index in range(40)]
    items = list(Video(write_tracks(tmp_path / name, [pictures], codec, lose=lose, g="10", **options)).frames())
    frames = [item.frame.rgb().astype(int) for item in items if isinstance(item, StampedFrame)]
    listed = sum(item.frames for item in items if isinstance(item, Unreadable))
    assert len(frames) >= (20 if "open-gop=1" in str(options) else 30)  # There, ten packets hold two key frames.
    if codec.startswith("libx26"):  # In the others, only the container can tell of a loss.
        assert max(np.abs(frame - pictures).mean(axis=(1, 2, 3)).min() for frame in frames) < 8
    assert len(frames) + listed in ((38, 39) if 0 in lose else (40,))  # Nothing tells what came before the start.


def test_b_frames_that_were_made_from_a_damaged_picture_are_listed(tmp_path):
    options = {"x264-params": "b-adapt=0:bframes=3:scenecut=0", "g": "12"}
    path = write_tracks(tmp_path / "a.mp4", [list(map(panned, range(24)))], **options)
    with av.open(str(path)) as container:
        packet = list(container.demux())[5]  # Picture 8, to which 5 to 7 refer.
    with path.open("r+b") as file:
        file.seek(packet.pos + packet.size // 2)
        file.write(bytes(packet.size // 2))
    items = list(Video(path).frames())
    assert [item.index for item in items if isinstance(item, StampedFrame)] == [*range(5), *range(12, 24)]
    assert len(items) == 24


def test_frames_that_an_editor_has_trimmed_are_no_loss(tmp_path):
    source = write_tracks(tmp_path / "a.mp4", [list(map(panned, range(10)))])
    with av.open(str(source)) as whole, av.open(str(tmp_path / "trimmed.mp4"), "w") as trimmed:
        track = trimmed.add_stream_from_template(whole.streams.video[0])
        for packet in (packet for packet in whole.demux() if packet.size):
            packet.pts, packet.dts = packet.pts - 3 * packet.duration, packet.dts - 3 * packet.duration
            packet.stream = track
            trimmed.mux(packet)
    assert [frame.time for frame in read_whole(tmp_path / "trimmed.mp4")] == [index * 10**8 for index in range(7)]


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
