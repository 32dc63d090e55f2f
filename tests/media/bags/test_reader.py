import logging
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from foveanet_ros.media.bags.reader import Bag, NoCameraError
from foveanet_ros.media.recording import RecordingError
from tests.media.recordings import (
    CAMERA,
    DELAY,
    FORMATS,
    ROS2,
    cut_off,
    entry,
    noise,
    noise_entries,
    read_frames,
    stamp,
    storage_file,
    write_bag,
    write_split_bag,
)

DEPTH = np.full((48, 64), 1200, np.uint16)


def read(path, chosen=()):
    frames, problems = read_frames(path, chosen)
    return frames, list(map(str, problems))


def assert_first_noise_frames(frames, count, size=(64, 48)):
    assert [(frame.index, frame.stamp, frame.time) for frame in frames] == [
        (index, stamp(index), stamp(index) + DELAY) for index in range(count)
    ]
    for index, frame in enumerate(frames):
        assert frame.frame_id == "optical"
        assert np.array_equal(frame.frame.rgb(), noise(index, *size))


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_every_frame(tmp_path, form, bare):
    bag = write_bag(tmp_path / "drive", noise_entries(5), form)
    bag = bag.rename(tmp_path / f"straße #1 50%?{bag.suffix.upper()}")
    frames, problems = read(storage_file(bag) if bare else bag)
    assert problems == []
    assert_first_noise_frames(frames, 5)


@pytest.mark.parametrize("metadata", [None, "", "a: [", "rosbag2_bagfile_information: 3", "kept"])
@pytest.mark.parametrize("form", ["mcap", "sqlite3-file"])
def test_a_split_bag_is_read_in_order_with_or_without_metadata(tmp_path, form, metadata):
    bag = write_split_bag(tmp_path / "drive", [noise_entries(1, first=index) for index in range(11)], form)
    if metadata is None:
        (bag / "metadata.yaml").unlink()
    elif metadata != "kept":
        (bag / "metadata.yaml").write_text(metadata)
    frames, problems = read(bag)
    assert problems == []
    assert_first_noise_frames(frames, 11)


@pytest.mark.parametrize("unlisted", [0, 2, 11])
@pytest.mark.parametrize("form", ["mcap", "sqlite3-file"])
def test_a_part_that_the_metadata_omits_is_read_in_its_place(tmp_path, form, unlisted):
    bag = write_split_bag(tmp_path / "drive", [noise_entries(1, first=index) for index in range(12)], form)
    metadata = yaml.safe_load((bag / "metadata.yaml").read_text())
    del metadata["rosbag2_bagfile_information"]["relative_file_paths"][unlisted]
    (bag / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    frames, problems = read(bag.rename(tmp_path / "renamed"))
    assert problems == []
    assert_first_noise_frames(frames, 12)


@pytest.mark.parametrize("form", ["mcap-file", "sqlite3-file"])
def test_an_unpacked_bag_has_no_name_that_a_killed_process_could_leave(tmp_path, monkeypatch, form):
    bag = write_bag(tmp_path / "drive", noise_entries(2), form)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))
    assert [list((tmp_path / "scratch").iterdir()) for _ in Bag(bag).frames()] == [[], []]


def test_a_missing_part_is_reported_and_the_rest_is_read(tmp_path):
    bag = write_split_bag(tmp_path / "drive", [noise_entries(2, first=first) for first in (0, 2, 4)])
    (bag / "drive_1.mcap").unlink()
    frames, (problem,) = read(bag)
    assert [frame.stamp for frame in frames] == [stamp(index) for index in (0, 1, 4, 5)]
    assert problem.startswith("drive_1.mcap") and "missing" in problem


@pytest.mark.parametrize("form", FORMATS)
def test_a_cut_off_bag_gives_what_is_left_and_says_so(tmp_path, form):
    bag = write_bag(tmp_path / "drive", noise_entries(20, 160, 240), form)
    cut_off(storage_file(bag), 0.63)
    frames, problems = read(bag)
    # Frames that share a compressed block with the cut are lost too.
    assert (8 if form == "ros1-bz2" else 11) <= len(frames) <= 12
    assert_first_noise_frames(frames, len(frames), (160, 240))
    assert "cut off" in problems[0]


@pytest.mark.parametrize("form", ["mcap", "mcap-storage", "sqlite3", "sqlite3-file", "ros1", "ros1-lz4"])
def test_a_cut_anywhere_is_noticed_and_never_gives_a_wrong_frame(tmp_path, form):
    file = storage_file(write_bag(tmp_path / "drive", noise_entries(8), form))
    whole = file.read_bytes()
    for length in [0, len(whole) - 9, *np.random.default_rng(0).integers(1, len(whole), 40)]:
        file.write_bytes(whole[:length])
        try:
            frames, problems = read(file)
        except RecordingError as error:
            assert "cut off or damaged" in str(error)
        else:
            assert problems
            assert_first_noise_frames(frames, len(frames))


@pytest.mark.parametrize("form", ["mcap", "mcap-storage", "sqlite3", "ros1", "ros1-bz2"])
def test_garbage_anywhere_raises_nothing_but_a_refusal(tmp_path, form):
    file = storage_file(write_bag(tmp_path / "drive", noise_entries(6, 8, 6), form))
    whole, random = file.read_bytes(), np.random.default_rng(1)
    outcomes = set()
    for start in random.integers(0, len(whole) - 8, 60):
        file.write_bytes(whole[:start] + random.bytes(8) + whole[start + 8 :])
        try:
            outcomes.add(len(read(file)[0]))
        except RecordingError:
            outcomes.add(0)
    assert 6 in outcomes and max(outcomes) == 6


def test_a_whole_mcap_file_without_an_index_is_read_as_recorded(tmp_path):
    entries = noise_entries(3)
    entries[2].time = stamp(0)
    file = storage_file(write_bag(tmp_path / "drive", entries))
    data = file.read_bytes()
    summary_start = int.from_bytes(data[-28:-20], "little")
    file.write_bytes(data[:summary_start] + data[-37:-28] + bytes(20) + data[-8:])
    frames, problems = read(file)
    assert ([frame.stamp for frame in frames], problems) == ([stamp(0), stamp(1), stamp(2)], [])


def test_a_ros1_bag_that_was_still_being_recorded(tmp_path):
    bag = write_bag(tmp_path / "drive", noise_entries(4), "ros1")
    data = bytearray(bag.read_bytes())
    field = data.index(b"index_pos=") + len(b"index_pos=")
    index_start = int.from_bytes(data[field : field + 8], "little")
    data[field : field + 8] = bytes(8)
    (tmp_path / "drive.bag.active").write_bytes(data[:index_start])
    frames, (problem,) = read(tmp_path / "drive.bag.active")
    assert_first_noise_frames(frames, 4)
    assert "no index" in problem


def test_frames_that_a_killed_recorder_left_in_the_sqlite_log(tmp_path):
    bag = write_bag(tmp_path / "live" / "drive", noise_entries(2), "sqlite3")
    later = write_bag(tmp_path / "later", noise_entries(3, first=2), "sqlite3")
    with closing(sqlite3.connect(storage_file(later))) as database:
        rows = database.execute("SELECT topic_id, timestamp, data FROM messages").fetchall()
    (bag / "metadata.yaml").unlink()
    with closing(sqlite3.connect(bag / "drive.db3", isolation_level=None)) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        recorder.executemany("INSERT INTO messages (topic_id, timestamp, data) VALUES (?, ?, ?)", rows)
        shutil.copytree(bag, tmp_path / "drive")
    assert_first_noise_frames(read(tmp_path / "drive")[0], 5)


@pytest.mark.parametrize("form", ["mcap", "ros1"])
def test_a_bad_frame_is_listed_in_its_place(tmp_path, form):
    entries = noise_entries(5)
    entries[0].raw = b"\x00\x01\x00\x00 no message"
    entries[2].fields["height"] = 49
    frames, problems = read(write_bag(tmp_path / "drive", entries, form))
    assert [frame.index for frame in frames] == [1, 3, 4]
    assert problems[0].startswith(f"{CAMERA}, frame 0: The message is no valid")
    assert problems[1].startswith(f"{CAMERA}, frame 2:") and "truncated" in problems[1]


@pytest.fixture
def mixed(tmp_path):
    temperature = {"temperature": 21.5, "variance": 0.0}
    entries = [
        entry(0, noise(0), "/front/image_raw"),
        entry(0, noise(1), "/rear/image_raw/compressed", "png"),
        entry(0, DEPTH, "/front/range", "16UC1"),
        entry(0, noise(2)[..., 0].copy(), "/foveanet/front/segmentation", "mono8"),
        SimpleNamespace(topic="/air", type="sensor_msgs/msg/Temperature", time=stamp(1), stamp=5, fields=temperature),
    ]
    return lambda form="mcap": write_bag(tmp_path / "mixed", entries, form)


def test_cameras_are_found_and_other_images_passed_over_with_a_note(mixed, caplog):
    with caplog.at_level(logging.INFO, "foveanet_ros"):
        assert Bag(mixed()).cameras == {"/front/image_raw": 1, "/rear/image_raw/compressed": 1}
    assert "/front/range, which holds depth" in caplog.text
    assert "/foveanet/front/segmentation, which the node made" in caplog.text


def test_chosen_topics_narrow_the_cameras_and_a_wrong_one_is_named(mixed):
    bag = mixed()
    frames, (problem,) = read(bag, ["front/image_raw", "/typo"])
    assert [frame.camera for frame in frames] == ["/front/image_raw"]
    assert problem.startswith("/typo: The bag has no such camera")
    with pytest.raises(RecordingError, match=r"no camera /front/range.*/front/range \(depth\)"):
        Bag(bag, ["/front/range"])


def test_a_bag_of_depth_alone_has_no_camera(tmp_path):
    with pytest.raises(NoCameraError):
        Bag(write_bag(tmp_path / "depth", [entry(0, DEPTH, encoding="16UC1")]))


@pytest.mark.parametrize("form", ["mcap-message", "sqlite3", "ros1"])
def test_any_topic_comes_as_bytes_that_ros2_takes(mixed, form):
    bag = Bag(mixed(form))
    assert bag.topics["/air"] == "sensor_msgs/msg/Temperature"
    (message,) = bag.messages(["/air"])
    air = ROS2.deserialize_cdr(message.cdr(), message.type)
    assert (air.temperature, air.header.stamp.nanosec, message.time) == (21.5, 5, stamp(1))
