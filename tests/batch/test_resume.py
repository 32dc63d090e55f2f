"""Nothing is overwritten unasked, and nothing finished is done twice."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from foveanet_ros.batch.folder import OutputFolder
from foveanet_ros.batch.job import Request
from foveanet_ros.settings import Settings
from tests.media.recordings import entry, read_bag, snapshot, write_bag, write_video


@pytest.fixture
def photos(tmp_path, drive):
    (tmp_path / "in").mkdir()
    for index in range(2):
        Image.fromarray(drive[index]).save(tmp_path / f"in/{index}.png")
    return tmp_path / "in"


def identity(path):
    return path.stat().st_ino, path.stat().st_mtime_ns


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_killed_run_resumes_to_the_outputs_of_an_undisturbed_one(tmp_path, segment, drive, photos, wait_until, how):
    write_bag(photos / "a", [entry(index, drive[index]) for index in range(3)])
    write_bag(photos / "b", [entry(index, drive[index % 6]) for index in range(90)])
    write_video(photos / "c.mp4", drive)
    assert segment(photos, "--overlay", "--output", tmp_path / "undisturbed") == 0

    with subprocess.Popen(segment.words(photos, "--overlay")) as run:
        wait_until(lambda: any("b.mcap" in files for _, _, files in os.walk(segment.out)))
        run.send_signal(how)
    assert run.returncode == (-how if how == signal.SIGKILL else 128 + how)
    assert (segment.out / ".foveanet/drafts").exists() == (how == signal.SIGKILL)
    assert [path.name for path in (segment.out / "bags").iterdir()] == ["a"]
    finished = identity(segment.out / "bags/a/a.mcap")

    assert segment(photos, "--overlay") == 0
    assert identity(segment.out / "bags/a/a.mcap") == finished
    assert snapshot(segment.out) == snapshot(tmp_path / "undisturbed")
    assert not (segment.out / ".foveanet/drafts").exists()


@pytest.mark.parametrize("moves", range(3, 14, 2))
def test_a_run_may_stop_between_any_two_moves_while_it_replaces_outputs(tmp_path, segment, photos, monkeypatch, moves):
    assert segment(photos, "--mode", "fast", "--output", tmp_path / "undisturbed") == 0
    assert segment(photos, "--overlay", "--no-refine") == 0
    left = iter(range(moves))

    def move_or_fail(source, target):
        if next(left, None) is None:
            raise OSError("The disk is gone")
        os.replace(source, target)  # noqa: PTH105

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", move_or_fail)
        assert segment(photos, "--mode", "fast", "--overwrite") == 1
    assert segment(photos, "--mode", "fast") == 0
    assert snapshot(segment.out) == snapshot(tmp_path / "undisturbed")


@pytest.mark.parametrize("change", ["options", "input", "namesake", "weights"])
def test_other_results_are_replaced_only_on_request(tmp_path, segment, photos, drive, tiny_model, capsys, change):
    arguments = [photos, "--model", shutil.copytree(tiny_model, tmp_path / "model")]
    assert segment(*arguments) == 0
    if change == "options":
        arguments.append("--no-refine")
    elif change == "input":
        Image.fromarray(drive[3]).save(photos / "1.png")
    elif change == "namesake":
        arguments[0] = shutil.copytree(photos, tmp_path / "other")
    else:
        with (tmp_path / "model/manifest.json").open("a") as manifest:
            manifest.write("\n")
    before, mask = snapshot(segment.out), identity(segment.out / "masks/1.png")

    assert segment(*arguments) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert snapshot(segment.out) == before
    assert segment(*arguments, "--overwrite") == 0
    assert identity(segment.out / "masks/1.png") != mask


def test_a_deleted_output_is_made_again_and_an_edited_one_is_kept(segment, photos):
    assert segment(photos) == 0
    mask = (segment.out / "masks/0.png").read_bytes()
    (segment.out / "masks/0.png").unlink()
    (segment.out / "foveas/0.csv").write_text("my notes")
    assert segment(photos) == 0
    assert (segment.out / "masks/0.png").read_bytes() == mask
    assert (segment.out / "foveas/0.csv").read_text() == "my notes"


def test_results_inside_the_input_folder_are_not_taken_for_inputs(segment, photos, drive):
    write_bag(photos / "drive", [entry(0, drive[0])])
    segment.out = photos / "results"
    for _ in range(2):
        assert segment(photos, "--overlay") == 0
        assert len(segment.report) == 3
    assert len(read_bag(photos / "results/bags/drive")) == 4


def test_two_runs_do_not_share_a_folder(segment, photos, tiny_model, capsys):
    with OutputFolder(segment.out, Request(Settings(model=tiny_model))).locked():
        assert segment(photos) == 1
    assert "Another run" in capsys.readouterr().err
