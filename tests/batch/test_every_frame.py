"""Recordings as people really have them: every frame is segmented, or listed."""

import csv
import errno
import io
import shutil
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import yaml
from PIL import Image

from foveanet_ros.media.bags import storage
from foveanet_ros.topics import TOPICS
from tests.media.packets import encode, panned
from tests.media.recordings import (
    carry,
    compressed,
    entry,
    read_bag,
    storage_file,
    write_bag,
    write_mcap,
    write_pages,
    write_split_bag,
    write_tracks,
)

PICTURES = [panned(index) for index in range(40)]
QUICK = "--mode", "fast", "--no-refine"


def read_png(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def write_awkward_bags(folder):
    jpegs, h264 = compressed(PICTURES[:4], "jpeg"), encode(PICTURES[:4])
    write_mcap(folder / "ros1_in_mcap.mcap", carry("ros1", jpegs, "jpeg"), "ros1")
    front = carry("CompressedImage", jpegs, "jpeg", "/front/image_raw/compressed")
    write_mcap(
        folder / "ffmpeg_plus_jpeg.mcap", front + carry("FFMPEGPacket", h264, "libx264", "/rear/image_raw/ffmpeg")
    )
    write_mcap(folder / "foxglove_json.mcap", carry("json", jpegs, "jpeg"))
    write_mcap(folder / "h264_in_compressed_image.mcap", carry("CompressedImage", h264, "h264"))
    entries = [entry(index, PICTURES[index]) for index in range(7)]
    metadata = write_split_bag(folder / "unlisted_part", [entries[:3], entries[3:]]) / "metadata.yaml"
    fields = yaml.safe_load(metadata.read_text())
    fields["rosbag2_bagfile_information"]["relative_file_paths"].pop()
    metadata.write_text(yaml.safe_dump(fields))
    tiff = bytes(cv2.imencode(".tiff", PICTURES[0])[1])
    write_mcap(folder / "rgb_tiff.mcap", carry("CompressedImage", [(0, tiff)], "rgb8; tiff compressed "))
    write_bag(folder / "oversized_buffer", [entry(0, PICTURES[0], data=np.zeros(64 * 80 * 3, np.uint8))])
    depth = entry(0, np.ones((64, 64), np.uint16), "/device_0/sensor_0/Depth_0/image/data", "mono16")
    write_bag(folder / "depth_as_mono16", [depth, entries[0]], "ros1")


def write_awkward_files(folder):
    def squeeze(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    write_tracks(folder / "two_tracks.mp4", [PICTURES[:8], PICTURES[8:16]])
    write_tracks(folder / "anamorphic.mp4", [[PICTURES[0][:48, :32].copy()] * 2], prepare=squeeze)
    write_tracks(folder / "nan_rotation.mp4", [[PICTURES[0][:48]]], prepare=lambda it: it.set_display_matrix([0] * 9))
    stream = write_tracks(folder / "gap_in_40_frames.ts", [PICTURES], g="10")
    data, sixth = stream.read_bytes(), stream.stat().st_size // 188 // 6 * 188
    stream.write_bytes(data[: 2 * sixth] + data[3 * sixth :])
    write_pages(folder / "three_pages.tiff", PICTURES[:3])
    ((_, jpeg),) = compressed(PICTURES[:1], "jpeg")
    (folder / "lost_bytes.jpg").write_bytes(jpeg[:-600] + jpeg[-300:])


def test_awkward_recordings(tmp_path, segment, caplog):
    write_awkward_bags(tmp_path / "in")
    write_awkward_files(tmp_path / "in")
    assert segment(tmp_path / "in", *QUICK, "--also", "overlay") == 3
    counts = {
        item["source"].rpartition("/")[2].partition(".")[0]: (item["frames"], item["frames_listed"])
        for item in segment.report
    }
    gap = counts.pop("gap_in_40_frames")
    assert sum(gap) == 40 and gap[0] >= 20 and "There is a gap" in caplog.text
    assert counts == {
        **dict.fromkeys(("ros1_in_mcap", "foxglove_json", "h264_in_compressed_image"), (4, 0)),
        **dict.fromkeys(("rgb_tiff", "depth_as_mono16", "nan_rotation"), (1, 0)),
        **dict.fromkeys(("lost_bytes", "oversized_buffer"), (0, 1)),
        **{"ffmpeg_plus_jpeg": (8, 0), "unlisted_part": (7, 0), "two_tracks": (16, 0)},
        **{"three_pages": (3, 0), "anamorphic": (2, 0)},
    }
    out = segment.out
    assert len(read_bag(out / "bags/ffmpeg_plus_jpeg")["/foveanet/rear/segmentation"]) == 4
    assert len(list(out.glob("videos/two_tracks/camera2/masks/*"))) == 8
    assert (out / "masks/three_pages.png").exists() and (out / "masks/three_pages.page3.png").exists()
    assert [row["frame"] for row in read_csv(out / "foveas/three_pages.csv")] == ["0", "1", "2"]
    assert read_png(out / "videos/nan_rotation/masks/000000.png").shape == (48, 64)
    with av.open(str(out / "videos/anamorphic/overlay.mp4")) as overlay:
        assert (overlay.streams.video[0].width, overlay.streams.video[0].height) == (64, 48)
    tiff, raw = (
        read_bag(out / "bags" / name)["/foveanet/camera/overlay"][0][1] for name in ("rgb_tiff", "unlisted_part")
    )
    assert np.array_equal(tiff.data, raw.data)


def test_what_lies_in_a_bags_folder_is_an_input_too(tmp_path, segment):
    outer = write_bag(tmp_path / "outer", [entry(0, PICTURES[0])], "sqlite3-file")
    (outer / "outer.db3").touch()  # What `ros2 bag play` unpacks is no further bag.
    inner = write_bag(outer / "inner", [entry(0, PICTURES[0])])
    other = shutil.copy(storage_file(inner), outer / "other.mcap")
    assert segment(outer, *QUICK) == 0
    assert [(item["source"], item["frames"]) for item in segment.report] == [
        (str(it), 1) for it in (outer, inner, other)
    ]


def test_a_path_that_gives_no_frame_is_a_failure(tmp_path, segment, capsys):
    depth = write_bag(tmp_path / "in/depth/bag", [entry(0, np.ones((4, 4), np.uint16), encoding="16UC1")])
    Image.fromarray(PICTURES[0]).save(tmp_path / "in/photo.png")
    assert segment(tmp_path / "in", *QUICK) == 0
    assert segment(tmp_path / "in", depth, *QUICK) == 3
    assert segment(depth.parent, *QUICK) == 1
    assert "has no camera" in segment.report[0]["problems"][0] and "has no camera" in capsys.readouterr().err


@pytest.mark.parametrize("form", ["mcap-file", "sqlite3-file"])
@pytest.mark.parametrize("room", [0, 1, 2])  # For so many unpackings. Each part takes two.
def test_a_full_temporary_folder_stops_the_run_and_the_next_resumes(tmp_path, segment, monkeypatch, capsys, form, room):
    bag = write_split_bag(tmp_path / "drive", [[entry(index, PICTURES[index])] for index in range(2)], form)
    real, made = storage.tempfile.TemporaryFile, iter(range(room + bool(room)))

    def fills_up(**options):
        return real(**options) if next(made, None) is not None else io.FileIO("/dev/full", "w")

    with monkeypatch.context() as patch:
        patch.setattr(storage.tempfile, "TemporaryFile", fills_up)
        assert segment(bag, *QUICK) == 1
    assert "set TMPDIR" in capsys.readouterr().err and not (segment.out / "bags").exists()
    assert segment(bag, *QUICK) == 0
    assert segment.report[0]["frames"] == 2


def test_a_part_that_the_disk_failed_to_give_is_tried_again(tmp_path, segment, monkeypatch):
    bag = write_split_bag(tmp_path / "drive", [[entry(index, PICTURES[index])] for index in range(2)])

    def flaky(path):
        if path.name == "drive_1.mcap":
            raise OSError(errno.EIO, "Input/output error")
        return storage.open_storage(path)

    with monkeypatch.context() as patch:
        patch.setattr("foveanet_ros.media.bags.reader.open_storage", flaky)
        assert segment(bag, *QUICK) == 3
    assert segment(bag, *QUICK) == 0
    assert len(read_bag(segment.out / "bags/drive")["/foveanet/camera/segmentation"]) == 2


def test_an_ego_mask_of_another_shape_is_listed(tmp_path, segment, drive):
    Image.fromarray(np.uint8([[0] * 40] * 9 + [[255] * 40])).save(tmp_path / "bonnet.png")
    Image.fromarray(drive[0]).save(tmp_path / "photo.png")
    assert segment(tmp_path / "photo.png", "--ego-mask", tmp_path / "bonnet.png") == 1
    assert "another shape" in segment.report[0]["problems"][0]


def test_also_gives_images_and_videos_what_it_gives_a_bag(tmp_path, segment, drive):
    write_bag(tmp_path / "in/drive", [entry(0, drive[0])])
    Image.fromarray(drive[0]).save(tmp_path / "in/photo.png")
    write_tracks(tmp_path / "in/clip.mp4", [drive[:2]])
    names = "boxes", "info", "confidence", "heatmap", "color", "segmentation/compressed"
    assert segment(tmp_path / "in", *(f"--also={name}" for name in names)) == 0
    out = segment.out
    bag = {
        topic.removeprefix("/foveanet/camera/"): items[0][1] for topic, items in read_bag(out / "bags/drive").items()
    }
    assert np.array_equal(read_png(out / "confidence/photo.png").ravel(), bag["confidence"].data)
    assert np.array_equal(read_png(out / "color/photo.png")[..., ::-1].ravel(), bag["color"].data)
    assert np.array_equal(read_png(out / "segmentation/compressed/photo.png").ravel(), bag["segmentation"].data)
    heat = read_png(out / "heatmap/photo.png").ravel() / 1000
    assert heat.max() > 0.05 and np.abs(heat - bag["heatmap"].data.view(np.float32)).max() < 0.001
    assert (out / "boxes/photo.csv").read_text().startswith("frame,seconds,x,y,width,height,score,class_id\n")
    assert [float(row["x"]) for row in read_csv(out / "boxes/photo.csv")] == pytest.approx(
        [box.x for box in bag["boxes"].boxes]
    )
    assert [(row["seconds"], row["mode"]) for row in read_csv(out / "videos/clip/info.csv")] == [
        ("0.000000", "accurate"),
        ("0.100000", "accurate"),
    ]
    assert read_png(out / "videos/clip/color/000001.png").shape == drive[0].shape

    assert segment(tmp_path / "in", "--overwrite") == 0
    assert not (out / "color/photo.png").exists() and not (out / "videos/clip/color").exists()


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--also boxes --mode fast", "Use --mode accurate"),
        ("--also color_refined --no-refine", "Leave out --no-refine"),
        *[(f"--also {name}", "calibration") for name, topic in TOPICS.items() if topic.needs_camera][:1],
    ],
)
def test_an_output_that_cannot_be_made_is_refused(tmp_path, segment, capsys, options, remedy):
    Image.fromarray(PICTURES[0]).save(tmp_path / "photo.png")
    assert segment(tmp_path / "photo.png", *options.split()) == 1
    assert remedy in capsys.readouterr().err and not segment.out.exists()
