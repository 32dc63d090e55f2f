"""What `foveanet segment` makes of each kind of input."""

import csv
import shutil
from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image
from rosbags.interfaces import QosDurability
from rosbags.rosbag2 import Reader

from foveanet_ros import IGNORED, Observation, Segmenter, Settings
from foveanet_ros.batch.cameras import camera_names
from foveanet_ros.media.video import Video
from foveanet_ros.topics import TOPICS
from tests.media.recordings import (
    DELAY,
    FORMATS,
    cut_off,
    entry,
    mask_of,
    noise_entries,
    read_bag,
    stamp,
    stamp_of,
    storage_file,
    write_bag,
    write_split_bag,
    write_video,
)


@pytest.fixture(scope="module")
def segmenter(tiny_model):
    with Segmenter(Settings(model=tiny_model, backend="cpu", precision="fp32")) as segmenter:
        yield segmenter


def in_sequence(segmenter, pictures):
    stream = segmenter.stream()
    return [stream.segment(Observation(picture, stamp(index))) for index, picture in enumerate(pictures)]


def save_images(folder, pictures):
    folder.mkdir(parents=True)
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{index}.png")
    return folder


def read_png(path):
    with Image.open(path) as image:
        return np.asarray(image)


def read_windows(path):
    rows = csv.DictReader(path.read_text().splitlines())
    return [tuple(int(row[key]) for key in ("x", "y", "width", "height")) for row in rows]


@pytest.mark.parametrize("refine", [True, False])
def test_each_image_gives_its_own_mask_and_fovea(tmp_path, segment, segmenter, drive, refine):
    assert segment(save_images(tmp_path / "in", drive), "--refine" if refine else "--no-refine") == 0
    for index, picture in enumerate(drive):
        alone = segmenter.segment(picture)
        assert np.array_equal(read_png(segment.out / f"masks/{index}.png"), alone.refined if refine else alone.mask)
        assert read_windows(segment.out / f"foveas/{index}.csv") == [astuple(alone.fovea)[:4]]
    assert not (segment.out / "overlays").exists()


def test_an_overlay_shows_the_classes_in_their_colours(tmp_path, segment, segmenter, drive, capsys):
    assert segment(save_images(tmp_path / "in", drive[:1]) / "0.png", "--overlay", "--mode", "fast") == 0
    colors = np.array([semantic_class.color for semantic_class in segmenter.manifest.classes])
    expected = (colors[read_png(segment.out / "masks/0.png")] + drive[0]) / 2
    assert np.median(np.abs(read_png(segment.out / "overlays/0.jpg") - expected)) < 3
    assert str(segment.out / "overlays/0.jpg") in capsys.readouterr().out


def test_an_ego_mask_is_ignored(tmp_path, segment, drive):
    body = np.zeros((120, 160), np.uint8)
    body[100:] = 255
    Image.fromarray(body).save(tmp_path / "bonnet.png")
    assert segment(save_images(tmp_path / "in", drive[:1]), "--ego-mask", tmp_path / "bonnet.png") == 0
    assert np.array_equal(read_png(segment.out / "masks/0.png") == IGNORED, body > 0)


def test_a_video_gives_masks_a_steady_fovea_and_an_overlay(tmp_path, segment, segmenter, drive):
    times = [0, 40, 300, 340, 900, 940]
    video = write_video(tmp_path / "Dash cam.MOV", drive, times, rotation=-90)
    assert segment(video) == 0
    folder = segment.out / "videos/Dash cam"
    stream = segmenter.stream()
    expected = [stream.segment(Observation(one.frame, one.stamp)) for one in Video(video).frames()]
    masks = [read_png(file) for file in sorted((folder / "masks").iterdir())]
    assert np.array_equal(masks, [result.refined for result in expected])
    assert read_windows(folder / "fovea.csv") == [astuple(result.fovea)[:4] for result in expected]
    overlay = [(frame.time, frame.frame.width) for frame in Video(folder / "overlay.mp4").frames()]
    assert overlay == [(time * 10**6, 120) for time in times]


def test_bags_of_every_format_give_one_mask_per_frame_with_its_stamp(tmp_path, segment, segmenter, drive):
    entries = [entry(index, picture, encoding="png") for index, picture in enumerate(drive)]
    for form in FORMATS:
        write_bag(tmp_path / "fleet" / form, entries, form)
    write_split_bag(tmp_path / "fleet/split", [entries[:2], entries[2:]])
    shutil.copy(storage_file(tmp_path / "fleet/sqlite3"), tmp_path / "fleet/bare.db3")
    assert segment(tmp_path / "fleet") == 0

    expected = in_sequence(segmenter, drive)
    assert [result.fovea for result in expected] != [segmenter.segment(picture).fovea for picture in drive]
    for name in (*FORMATS, "split", "bare"):
        topics = read_bag(segment.out / "bags" / name)
        assert len(topics) == 4
        for topic, field in (("segmentation", "mask"), ("segmentation_refined", "refined")):
            recorded = topics[f"/foveanet/camera/{topic}"]
            assert [(time, stamp_of(mask), mask.header.frame_id) for time, mask in recorded] == [
                (stamp(index) + DELAY, stamp(index), "optical") for index in range(len(drive))
            ]
            assert np.array_equal([mask_of(mask) for _, mask in recorded], [getattr(r, field) for r in expected])
        assert [fovea.roi.x_offset for _, fovea in topics["/foveanet/camera/fovea"]] == [r.fovea.x for r in expected]


def test_cameras_keep_their_foveas_apart_and_forget_them_when_time_jumps_back(tmp_path, segment, segmenter, drive):
    front = [entry(index, picture, "/front/image_raw") for index, picture in enumerate(drive)]
    rear = [entry(index, picture, "/cam7/image") for index, picture in enumerate(drive[::-1])]
    for item in front[3:]:
        item.stamp -= 10**9
    bag = write_bag(tmp_path / "two", sorted(front + rear, key=lambda item: item.time))
    assert segment(bag, "--topic", "front/image_raw", "--topic", "rear=/cam7/image", "--overlay") == 0
    topics = read_bag(segment.out / "bags/two")
    for camera, runs in (("front", [drive[:3], drive[3:]]), ("rear", [drive[::-1]])):
        expected = [result.fovea.x for run in runs for result in in_sequence(segmenter, run)]
        assert [fovea.roi.x_offset for _, fovea in topics[f"/foveanet/{camera}/fovea"]] == expected
        assert len(list(Video(segment.out / f"bags/two/overlay_{camera}.mp4").frames())) == len(drive)


def test_a_bag_can_hold_every_topic_of_the_node_and_latches_the_classes(tmp_path, segment, segmenter, drive):
    uncalibrated = [name for name, topic in TOPICS.items() if not (topic.needs_camera or topic.needs_mount)]
    more = [f"--also={name}" for name in uncalibrated if name not in ("segmentation", "segmentation_refined", "fovea")]
    assert segment(write_bag(tmp_path / "drive", [entry(0, drive[0])]), *more) == 0
    topics = read_bag(segment.out / "bags/drive")
    assert set(topics) == {"/foveanet/classes", *(f"/foveanet/camera/{name}" for name in uncalibrated)}
    ((_, classes),) = topics["/foveanet/classes"]
    assert [item.name for item in classes.classes] == [item.name for item in segmenter.manifest.classes]
    with Reader(segment.out / "bags/drive") as reader:
        ((qos,),) = (
            connection.ext.offered_qos_profiles for connection in reader.topics["/foveanet/classes"].connections
        )
    assert qos.durability == QosDurability.TRANSIENT_LOCAL


@pytest.mark.data
def test_real_bags(segment, data):
    assert segment(data / "bags") == 0
    assert [outcome["frames"] for outcome in segment.report] == [3, 0, 3]
    for name, suffix in (("raw", ""), ("compressed", "/compressed")):
        source, result = read_bag(data / f"bags/spot/{name}.bag"), read_bag(segment.out / f"bags/spot_{name}")
        for camera in ("frontleft", "hand_color", "hand_mono"):
            ((received, frame),) = source[f"/spot/camera/{camera}/image{suffix}"]
            ((time, mask),) = result[f"/foveanet/spot_camera_{camera}/segmentation"]
            assert (time, stamp_of(mask), mask.header.frame_id) == (received, stamp_of(frame), frame.header.frame_id)


def test_what_cannot_be_read_is_listed_and_the_rest_is_done(tmp_path, segment, drive, caplog):
    folder = save_images(tmp_path / "in", drive[:3])
    cut_off(folder / "1.png", 0.5)
    (folder / "broken.mp4").write_text("no video")
    entries = noise_entries(10)
    entries[1].fields["encoding"] = "cmyk"
    cut_off(write_bag(folder / "crash", entries, "ros1"), 0.75)
    for _ in range(2):  # A resumed run tells the same.
        assert segment(folder) == 3
        assert [(item["frames"], len(item["problems"])) for item in segment.report] == [
            *[(1, 0), (0, 1), (1, 0)],
            *[(0, 1), (6, 2)],
        ]
    assert "frame 1: The encoding 'cmyk'" in segment.report[-1]["problems"][0]
    assert "crash.bag: The file is cut off" in caplog.text
    assert sorted(file.name for file in (segment.out / "masks").iterdir()) == ["0.png", "2.png"]
    assert len(read_bag(segment.out / "bags/crash")["/foveanet/camera/segmentation"]) == 6
    assert segment(folder / "1.png") == 1


@pytest.mark.parametrize(
    "names",
    [
        {"/camera/image_raw": "camera", "/zed/left/image_rect_color/compressed": "zed_left", "/rgb": "rgb"},
        {"image_raw": "camera", "/0/image": "camera0", "/imager/front": "imager_front"},
        {"/a/image_raw": "a_image_raw", "/a/image_raw/compressed": "a_image_raw_compressed"},
        {"/a/b": "a_b", "/a_b": "a_b_2"},
    ],
)
def test_each_topic_gets_a_camera_name_of_its_own(names):
    assert camera_names(list(names), {}) == names


def test_a_chosen_camera_name_wins():
    assert camera_names(["/a/image", "/b/image"], {"/b/image": "a"}) == {"/a/image": "a_2", "/b/image": "a"}
