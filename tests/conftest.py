import gc
import os
import signal
import subprocess
from pathlib import Path

import pytest

from foveanet_ros.manifest import Manifest, model_folder

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FIRST_RELEASE = "9d690b6"

# Humble always checks the fields of messages. Later releases do on request, which they read when imported.
os.environ.setdefault("ROS_PYTHON_CHECK_FIELDS", "1")

# A shell's background job ignores Ctrl-C, and so would the programs to which the tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """The CPU runtime collects garbage after each network, and would look through all that the tests import."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """All tests and their processes share one cache of compiled networks, which is not the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FOVEANET_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"needs the real driving data in {DATA}")
    return DATA


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The shipped weights at a working size that takes milliseconds, for tests that do not judge the masks.

    It has no robust mode, so `auto` does the same whether or not DINOv2 has been downloaded.
    """
    folder = shrink_shipped_model(tmp_path_factory.mktemp("tiny-model"))
    manifest = Manifest.load(folder)
    modes = {name: mode for name, mode in manifest.modes.items() if name != "robust"}
    manifest.model_copy(update={"modes": modes, "heads": ("obstacles", "markings")}).save(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_robust_model(tmp_path_factory):
    """As `tiny_model`, with every mode."""
    return shrink_shipped_model(tmp_path_factory.mktemp("tiny-robust-model"))


def shrink_shipped_model(folder):
    shipped = model_folder(None)
    for path in [*shipped.glob("*.onnx"), *shipped.glob("*.safetensors")]:
        (folder / path.name).symlink_to(path)
    sizes = (120, 96), (168, 96), (96, 120)
    Manifest.load(shipped).model_copy(update={"working_sizes": sizes}).save(folder)
    return folder


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """The source, docs and model of release 0.1.0, from the history."""
    folder = tmp_path_factory.mktemp("first-release")
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip("needs the project's whole history")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder
