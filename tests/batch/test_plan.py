import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foveanet_ros.batch.folder import OutputFolder, outputs_of
from foveanet_ros.batch.job import Request
from foveanet_ros.batch.plan import plan
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.settings import Settings
from foveanet_ros.storage.own_files import OwnFiles


def names(root, files, inputs, output="out"):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    (root / ".model").mkdir(exist_ok=True)
    folder = OutputFolder(root / output, Request(Settings(model=root / ".model")))
    return [outputs_of(job)[0] for job in plan([root / path for path in inputs], folder)]


def test_a_tree_is_searched_in_order_past_stray_files_and_earlier_results(tmp_path):
    files = [
        "10.png",
        "9.JPG",
        "a.txt",
        ".hidden/1.png",
        "day/x.mp4",
        "day/y.db3.zstd",
        "day/1.5.png",
        "run/run_0.mcap",
    ]
    (tmp_path / "loop").symlink_to(tmp_path)
    with OwnFiles(tmp_path / "old", "test").writing() as draft:
        (draft / "masks").mkdir()
        (draft / "masks/1.png").touch()
    assert names(tmp_path, files, [".", "9.JPG"]) == [
        *("masks/9.png", "masks/10.png", "masks/day/1.5.png"),
        *("videos/day_x", "bags/day_y", "bags/run"),
    ]


@pytest.mark.parametrize(
    "expected",
    [
        {"left/1.png": "masks/left/1.png", "right/1.png": "masks/right/1.png", "left/2.png": "masks/2.png"},
        {"a.png": "masks/a_png.png", "a.jpg": "masks/a_jpg.png", "a.mp4": "videos/a"},
        {"x/drive.bag": "bags/x_drive", "y/drive.mcap": "bags/y_drive"},
        {"a.png": "masks/a_png.png", "A.png": "masks/A_png_2.png"},
    ],
)
def test_namesakes_are_told_apart(tmp_path, expected):
    assert names(tmp_path, expected, expected) == list(expected.values())


_PARTS = st.sampled_from(["a", "A", "b", "a_b", "a_2", "a_png", "a_png_2"])
_FILES = st.builds(
    lambda parts, suffix: "/".join(parts) + suffix,
    st.lists(_PARTS, min_size=1, max_size=3),
    st.sampled_from([".png", ".PNG", ".jpg", ".mp4", ".bag"]),
)


@settings(derandomize=True, deadline=None)
@given(st.lists(_FILES, min_size=1, max_size=25, unique=True), st.booleans())
def test_no_two_inputs_ever_share_an_output(files, as_folder):
    with tempfile.TemporaryDirectory() as root:
        outputs = names(Path(root), files, ["."] if as_folder else files)
    assert len({output.lower() for output in outputs}) == len(files)
    assert not any(other.startswith(f"{output}/") for output in outputs for other in outputs)


@pytest.mark.parametrize(
    ("file", "given_path", "output", "cause"),
    [
        ("in/1.png", "in/2.png", "out", "does not exist"),
        ("in/notes.txt", "in", "out", "is not a bag"),
        ("in/1.png", "in", "in", "among the inputs"),
        ("masks/1.png", "masks/1.png", ".", "among the inputs"),
    ],
)
def test_a_mistaken_path_is_refused(tmp_path, file, given_path, output, cause):
    with pytest.raises(FoveaNetError, match=cause):
        names(tmp_path, [file], [given_path], output)
