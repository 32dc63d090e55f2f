import numpy as np
import pytest
from PIL import Image

from foveanet_ros.media.inputs import open_recording
from foveanet_ros.media.recording import StampedFrame
from tests.media.recordings import ORIENTATION, needs_mpo, noise, write_pages

PICTURES = [noise(index) for index in range(4)]


@pytest.mark.parametrize("name", ["a.tiff", "a.png", "a.apng", "a.webp"])
def test_every_page_and_animation_frame_is_read(tmp_path, name):
    frames = list(open_recording(write_pages(tmp_path / name, PICTURES, lossless=True, duration=100)).frames())
    assert np.array_equal([frame.frame.rgb() for frame in frames], PICTURES)


def test_pages_may_differ_in_size_and_depth(tmp_path):
    ramp = np.tile(np.arange(0, 4096, 16, np.uint16), (40, 1))
    _, grey = open_recording(write_pages(tmp_path / "a.tif", [PICTURES[0], ramp])).frames()
    assert np.array_equal(grey.frame.rgb()[..., 0], ramp >> 4)


def test_every_page_is_turned_upright(tmp_path):
    path = write_pages(tmp_path / "a.tif", [np.rot90(picture) for picture in PICTURES], tiffinfo={ORIENTATION: 6})
    assert np.array_equal([frame.frame.rgb() for frame in open_recording(path).frames()], PICTURES)


@needs_mpo
def test_a_jpegs_preview_is_no_page(tmp_path):
    Image.fromarray(PICTURES[0]).save(
        tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (8, 6))]
    )
    assert len(list(open_recording(tmp_path / "a.jpg").frames())) == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("name", "options"), [("a.tif", {}), ("a.tif", {"compression": "tiff_lzw"}), ("a.png", {})])
def test_a_cut_anywhere_gives_no_wrong_page_and_is_listed(tmp_path, name, options):
    path = write_pages(tmp_path / name, PICTURES, **options)
    whole = path.read_bytes()
    for length in range(7, len(whole) - 100, 61):
        path.write_bytes(whole[:length])
        items = list(open_recording(path).frames())
        frames = [item for item in items if isinstance(item, StampedFrame)]
        assert len(frames) < len(items), length
        assert all(np.array_equal(frame.frame.rgb(), PICTURES[frame.index]) for frame in frames)
