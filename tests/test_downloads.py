"""`foveanet download`, against a hub on loopback."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from foveanet_ros import Segmenter, Settings
from foveanet_ros.errors import ModelError
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.sample import render
from foveanet_ros.storage.downloads import Download

WEIGHTS = b"weights" * 1000
SMALL = Download(
    name="small.safetensors",
    repository="someone/small",
    revision="a" * 40,
    file="model.safetensors",
    sha256=hashlib.sha256(WEIGHTS).hexdigest(),
    megabytes=1,
    licence="MIT",
)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        is_pinned = self.path == f"/someone/small/resolve/{SMALL.revision}/model.safetensors"
        self.send_response(200 if is_pinned and self.server.content else 404)
        self.send_header("X-Repo-Commit", SMALL.revision)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FOVEANET_DOWNLOADS", str(tmp_path / "downloads"))
    return tmp_path / "downloads"


@pytest.fixture
def download(tmp_path, folder):
    """`download(content)` runs the command while the hub serves that."""
    manifest = Manifest.load(model_folder(None))
    robust = manifest.modes["robust"].model_copy(update={"downloads": (SMALL,)})
    manifest.model_copy(update={"modes": {"robust": robust}}).save(tmp_path)

    def run(content):
        server.content = content
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_DISABLE_TELEMETRY": "1"}
        environment = os.environ | hub | {"no_proxy": "127.0.0.1", "HF_HOME": str(tmp_path / "home")}
        command = [sys.executable, "-m", "foveanet_ros", "download", "--model", tmp_path]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield run
        server.shutdown()


def test_it_replaces_a_damaged_file_and_then_needs_no_hub(download, folder):
    folder.mkdir()
    SMALL.path.write_bytes(WEIGHTS[:-1])
    assert "damaged" in download(WEIGHTS).stderr
    assert [path.read_bytes() for path in folder.iterdir()] == [WEIGHTS]
    again = download(b"")
    assert again.returncode == 0 and f"copy {folder}" in again.stdout


@pytest.mark.parametrize(("content", "cause"), [(b"", "Cannot download someone/small"), (b"other", "wrong checksum")])
def test_a_failure_leaves_nothing_and_says_how_to_do_without_a_network(download, folder, content, cause):
    result = download(content)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert cause in result.stderr and f"copy the folder that it names to {folder}" in result.stderr
    assert list(folder.iterdir()) == []


def test_only_asking_for_the_robust_mode_starts_a_download(tiny_robust_model, folder, monkeypatch):
    def refuse(download, _):
        raise ModelError(f"wanted {download.repository}")

    monkeypatch.setattr(Download, "_download_into", refuse)
    picture = render(0, 120, 96).image
    with Segmenter(Settings(model=tiny_robust_model, backend="cpu", mode="auto", refine=False)) as segmenter:
        assert segmenter.segment(picture).mode == "accurate"
        with pytest.raises(ModelError, match="wanted timm/"):
            segmenter.stream().segment(picture, mode="robust")
    with pytest.raises(ModelError, match="wanted timm/"):
        Segmenter(Settings(model=tiny_robust_model, backend="cpu", mode="robust"))


def test_auto_starts_on_the_robust_mode_once_it_is_there():
    manifest = Manifest.load(model_folder(None))
    manifest.modes["robust"].downloads[0].fetch()
    assert manifest.modes_for("auto") == ("robust", "accurate", "fast")
    assert Settings().mode == "accurate"


def test_a_manifest_cannot_name_a_file_outside_the_folder():
    with pytest.raises(ValueError, match="name"):
        Download(**SMALL.model_dump() | {"name": "../.bashrc"})
