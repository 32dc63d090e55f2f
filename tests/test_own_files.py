import json
import os

import pytest

from foveanet_ros.cli.main import main
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.storage.checksums import checksums_of
from foveanet_ros.storage.model_files import model_files
from foveanet_ros.storage.own_files import OwnFiles, ReportFile, is_empty
from tests.media.recordings import snapshot


def write(own, **files):
    with own.writing() as draft:
        for name, text in files.items():
            (draft / name).write_text(text)


def test_its_own_files_are_replaced_and_removed_by_a_later_run(tmp_path):
    write(OwnFiles(tmp_path, "test"), a="1", b="1")
    write(OwnFiles(tmp_path, "test"), a="2")
    OwnFiles(tmp_path, "test").remove(["b"])
    assert snapshot(tmp_path) == {"a": b"2"}


@pytest.mark.parametrize("what", ["file", "edited", "folder", "link", "dangling link"])
def test_anything_else_stops_the_whole_write_and_is_never_removed(tmp_path, what):
    write(OwnFiles(tmp_path, "test"), a="1", **({} if what == "file" else {"b": "1"}))
    path = tmp_path / "b"
    times = (tmp_path / "a").stat()
    path.unlink(missing_ok=True)
    if what == "folder":
        path.mkdir()
    elif "link" in what:
        path.symlink_to("a" if what == "link" else "nowhere")
    else:
        path.write_text("7")
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    before = snapshot(tmp_path)
    with pytest.raises(FoveaNetError, match=r"/b .*never replaced"):
        write(OwnFiles(tmp_path, "test"), a="2", b="2")
    OwnFiles(tmp_path, "test").remove(["b"])
    assert os.path.lexists(path) and snapshot(tmp_path) == before


def test_a_block_that_fails_changes_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), OwnFiles(tmp_path, "test").writing() as draft:
        (draft / "a").write_text("half")
        raise KeyboardInterrupt
    assert is_empty(tmp_path) and not draft.exists()


def test_a_report_of_the_first_release_is_known_by_its_text_but_only_once(tmp_path):
    path = tmp_path / "report"
    path.write_text("old 1")
    ReportFile(path, r"old \d").write("old 2")
    path.write_text("old 3")
    with pytest.raises(FoveaNetError, match="has changed"):
        ReportFile(path, r"old \d")


@pytest.mark.parametrize(
    ("command", "name", "first_text"),
    [
        ("benchmark --output {}/speed.json", "speed.json", {"format_version": 1, "computer": {}, "rows": []}),
        ("evaluate data --output {}", "scores.json", {"format_version": 1, "model": "a", "worst_frames": {"a": 1}}),
        ("evaluate data --output {}", "report.html", None),
    ],
)
def test_a_report_never_replaces_the_users_file(tmp_path, tiny_model, capsys, monkeypatch, command, name, first_text):
    def stop(*_):
        raise FoveaNetError("The work has begun")

    monkeypatch.setattr("foveanet_ros.cli.benchmark.Runner", stop)
    monkeypatch.setattr("foveanet_ros.cli.evaluate.Segmenter", stop)
    arguments = [*(word.format(tmp_path) for word in command.split()), "--model", str(tiny_model)]
    (tmp_path / name).write_text('{"format_version": 1, "mine": true}\n')
    assert main(arguments) == 1
    assert f"{name} is not foveanet's" in capsys.readouterr().err
    assert "mine" in (tmp_path / name).read_text()

    page = '<!doctype html>\n<html lang="en">\n<h1>a</h1>\n<h2>The worst frames: a</h2>\n</html>'
    (tmp_path / name).write_text((json.dumps(first_text, indent=2) if first_text else page) + "\n")
    assert main(arguments) == 1
    assert "The work has begun" in capsys.readouterr().err


def test_a_model_of_the_first_release_is_replaceable_but_for_what_the_user_added(tmp_path):
    ours = ["manifest.json", "enet.onnx", "enet.safetensors", "mask.onnx"]
    for name in (*ours, "mine.onnx", "fcn.safetensors"):
        (tmp_path / name).write_text('{"format_version": 1, "working_sizes": []}')
    for name in ours:
        os.utime(tmp_path / name, (10**9, 10**9))
    assert sorted(model_files(tmp_path).names) == sorted(ours)


def test_a_cloned_model_is_known_by_its_manifests_checksums(tmp_path):
    for name in ("a.onnx", "b.onnx"):
        (tmp_path / name).write_text("graph")
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 2, "checksums": checksums_of(tmp_path)}))
    (tmp_path / "b.onnx").write_text("mine")
    assert model_files(tmp_path).names == ["manifest.json", "a.onnx"]


def test_another_programs_model_is_foreign(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "mine"}')
    (tmp_path / "enet.onnx").write_text("mine")
    assert model_files(tmp_path).is_foreign("manifest.json") and model_files(tmp_path).is_foreign("enet.onnx")
