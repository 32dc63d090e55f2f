import pytest
from PIL import Image

from foveanet_ros.media.inputs import kind_of, open_recording
from foveanet_ros.media.recording import RecordingError, StampedFrame
from tests.media.recordings import noise_entries, storage_file, write_bag


@pytest.mark.parametrize(
    "names",
    [
        ["Frame1.PNG", "frame2.jpg", "FRAME10.Jpeg", "frame010b.png"],
        ["1700000000.25.png", "1700000000.5.png", "1700000001.0.png"],
        ["1700000000000000001.png", "1700000000000000002.png", "².png"],
    ],
)
def test_a_folder_plays_in_natural_order_without_its_stray_files(tmp_path, names):
    for width, name in enumerate(names, 1):
        Image.new("RGB", (width, 1)).save(tmp_path / name)
    for stray in ("notes.txt", "Thumbs.db", "._frame2.jpg", "metadata.yaml"):
        (tmp_path / stray).write_text("stray")
    (tmp_path / "more.png").mkdir()
    frames = list(open_recording(tmp_path, frame_rate=4).frames())
    assert [(frame.frame.width, frame.time) for frame in frames] == [
        (index + 1, index * 250_000_000) for index in range(len(names))
    ]


def test_a_picture_that_cannot_be_read_is_listed(tmp_path):
    (tmp_path / "1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    Image.new("RGB", (4, 4)).save(tmp_path / "2.png")
    unreadable, frame = open_recording(tmp_path).frames()
    assert unreadable.where == "1.HEIC"
    assert isinstance(frame, StampedFrame) and frame.index == 1


def test_a_folder_of_bare_files_is_not_one_bag(tmp_path):
    (tmp_path / "fleet").mkdir()
    for name in ("run_1", "run_2"):
        storage_file(write_bag(tmp_path / name, noise_entries(1))).rename(tmp_path / "fleet" / f"{name}.mcap")
    assert kind_of(tmp_path / "fleet") is None
    assert kind_of(tmp_path / "fleet" / "run_1.mcap") == "bag"


def test_a_folder_named_as_one_of_its_bags_does_not_hide_the_others(tmp_path):
    folder = write_bag(tmp_path / "drives", noise_entries(1))
    (folder / "metadata.yaml").unlink()
    assert kind_of(folder) == "bag"
    write_bag(folder / "monday", noise_entries(1))
    assert kind_of(folder) is None


@pytest.mark.parametrize(("name", "cause"), [("absent.png", "does not exist"), ("", "is not a bag")])
def test_nothing_to_read_is_refused(tmp_path, name, cause):
    with pytest.raises(RecordingError, match=cause):
        open_recording(tmp_path / name)
