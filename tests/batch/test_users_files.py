"""No option makes `foveanet segment` remove or replace a file that it did not write."""

import json
import os
import shutil

import pytest
from PIL import Image

from foveanet_ros import Settings
from foveanet_ros.batch import first_release
from foveanet_ros.cli.segment import REPORT
from tests.media.recordings import entry, snapshot, write_bag, write_video

RESULTS = ["masks/photo.png", "foveas/photo.csv", "videos/clip/masks/000001.png", "bags/drive/metadata.yaml", REPORT]
NOTES = ["notes.txt", "masks/other.png", "overlays/photo.jpg", "videos/clip/masks/a.txt", "bags/drive/notes/1.txt"]


@pytest.fixture
def inputs(tmp_path, drive):
    write_bag(tmp_path / "in/drive", [entry(0, drive[0])])
    write_video(tmp_path / "in/clip.mp4", drive[:2])
    Image.fromarray(drive[0]).save(tmp_path / "in/photo.png")
    return tmp_path / "in"


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")


def as_first_release(out):
    shutil.rmtree(out / ".foveanet/checksums")
    for path in (out / ".foveanet").rglob("*.json"):
        receipt = json.loads(path.read_text())
        receipt["made_from"]["format_version"] = 1
        settings = receipt["made_from"]["settings"]
        receipt["made_from"]["settings"] = {key: settings[key] for key in ("mode", "refine", "backend", "precision")}
        receipt["outcome"] = {key: receipt["outcome"][key] for key in ("source", "outputs", "frames", "problems")}
        path.write_text(json.dumps(receipt))
    for path in out.rglob("*"):
        os.utime(path, (10**9, 10**9))


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
@pytest.mark.parametrize("name", [*RESULTS, "bags/drive/drive_0.db3"])
def test_a_file_in_the_way_stops_the_run_before_any_work(segment, inputs, capsys, name, options):
    put(segment.out / name)
    assert segment(inputs, *options) == 1
    assert "--overwrite" not in capsys.readouterr().err
    assert snapshot(segment.out) == {name: b"mine"}


@pytest.mark.parametrize("age", [lambda out: None, as_first_release])
def test_an_edited_result_is_the_users_and_notes_outlive_an_overwrite(segment, inputs, drive, capsys, age):
    assert segment(inputs) == 0
    age(segment.out)
    for name in NOTES:
        put(segment.out / name)
    assert segment(inputs) == 0
    assert "(3 done earlier)" in capsys.readouterr().out
    for name in RESULTS:
        aside = (segment.out / name).rename(inputs.parent / "aside")
        put(segment.out / name)
        before = snapshot(segment.out)
        assert segment(inputs, "--overwrite") == 1
        assert name in capsys.readouterr().err and snapshot(segment.out) == before
        aside.replace(segment.out / name)

    write_video(inputs / "clip.mp4", drive[:1])
    assert segment(inputs, "--overwrite", "--mode", "fast") == 0
    after = snapshot(segment.out)
    assert [after[name] for name in NOTES] == [b"mine"] * len(NOTES)
    assert after["masks/photo.png"] != before["masks/photo.png"] and "videos/clip/masks/000001.png" not in after


def test_a_run_of_the_first_releases_shipped_model_resumes_with_todays():
    def upgraded(model, precision="auto"):
        made_from = {"settings": {"mode": "fast", "precision": "fp16"}, "model_and_ego_mask": model}
        return first_release.upgraded(made_from, "today", Settings(precision=precision))

    assert upgraded(first_release._SHIPPED_MODEL)["model_and_ego_mask"] == "today"
    assert upgraded("own")["model_and_ego_mask"] == "own"
    asked = "auto", "fp16", "int8"
    assert [upgraded("own", precision)["settings"]["precision"] for precision in asked] == ["auto", "fp16", "fp16"]


@pytest.mark.parametrize("age", [lambda out: None, as_first_release])
def test_a_search_passes_over_earlier_results_but_not_the_users_files_among_them(tmp_path, segment, inputs, age):
    project = tmp_path / "disk/project"
    assert segment(inputs, "--overlay", "--output", project) == 0
    age(project)
    mine = [project / "bags/drive/photo.png", project / "bags/mine", project / "photo.png"]
    shutil.copytree(inputs / "drive", mine[1])
    for photo in mine[::2]:
        shutil.copy(inputs / "photo.png", photo)
    assert segment(tmp_path / "disk") == 0
    assert [item["source"] for item in segment.report] == list(map(str, mine))
