"""Plugs the emulated GPU in beneath the device layer, for this process and its children."""

import functools
import json
import pickle
import shutil
import sys
import tempfile
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pytest

from foveanet_ros import Segmenter, Settings
from foveanet_ros.runtime.tensorrt.children import ChildProcesses
from foveanet_ros.runtime.tensorrt.device import open_device

FOLDER = Path(__file__).parent
STAND_INS = "cuda", "emulated_gpu", "pycuda", "tensorrt"
CAMERA_SIZE = 160, 120
REAL_CALL = ChildProcesses.call


class Emulator:
    def __init__(self, patch, folder, version):
        self.version, self.cache = version, folder / "cache"
        self.calls = []  # The name and the arguments of each function that went to a child.
        self._patch, self._violations = patch, folder / "violations"
        self._settings = {"tensorrt": version, "violations": str(self._violations)}
        self._violations.touch()
        self.set()
        patch.setenv("FOVEANET_CACHE", str(self.cache))
        patch.setenv("PYTHONPATH", str(FOLDER), prepend=":")
        patch.setattr(sys, "path", [str(FOLDER), *sys.path])
        self.use_children(real=False)

    @property
    def gpu(self):
        return import_module("emulated_gpu").GPU

    def set(self, **settings):
        self._settings |= settings
        self._patch.setenv("EMULATED_GPU", json.dumps(self._settings))

    def spoil(self, output, kind, *precisions):
        """Engines that write `output` are built with this fault from now on: in these precisions, or in all."""
        self.set(faults=[{"output": output, "kind": kind} | ({"precisions": precisions} if precisions else {})])

    def restart(self, **settings):
        """Like a new process on this computer."""
        self.set(**settings)
        self.calls.clear()
        _forget_stand_ins()

    def use_children(self, real):
        """A child takes a second to start, so most tests do its work in their own process."""

        def call(children, function, *arguments):
            self.calls.append((function.__name__, *arguments))
            if real:
                return REAL_CALL(children, function, *arguments)
            children.check_open()
            return pickle.loads(pickle.dumps(function(*pickle.loads(pickle.dumps(arguments)))))

        self._patch.setattr(ChildProcesses, "call", call)

    def builds(self):
        return [(call[1].path.stem, call[2].precision) for call in self.calls if call[0] == "build_stage"]

    def take_violations(self):
        text = self._violations.read_text()
        self._violations.write_text("")
        return text


def _forget_stand_ins():
    open_device.cache_clear()
    names = [name for name in sys.modules if name.partition(".")[0] in STAND_INS]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def own_gpu():
    """The stand-ins are imported anew inside, as they are in a new process."""
    outer_modules = _forget_stand_ins()
    try:
        yield
    finally:
        _forget_stand_ins()
        sys.modules.update(outer_modules)


@contextmanager
def emulating(folder, version):
    with own_gpu(), pytest.MonkeyPatch.context() as patch:
        emulator = Emulator(patch, folder, version)
        yield emulator
        assert not emulator.take_violations()


@pytest.fixture(scope="session", params=["8.6.1", "10.3.0"])
def tensorrt_version(request):
    return request.param


@pytest.fixture
def emulator(tensorrt_version, tmp_path_factory):
    """An emulated GPU with an empty engine cache. The test fails if a rule was broken, in any process."""
    with emulating(tmp_path_factory.mktemp("emulator"), tensorrt_version) as emulator:
        yield emulator


@functools.cache
def _checked_engines(model, version):
    with emulating(Path(tempfile.mkdtemp(dir=model.parent)), version) as emulator:
        with Segmenter(Settings(model=model, backend="tensorrt", mode="auto")) as segmenter:
            segmenter.prepare(*CAMERA_SIZE)
        return emulator.cache


@pytest.fixture
def emulator_with_engines(tiny_model, tensorrt_version, tmp_path_factory):
    """Its cache holds the checked engines of `tiny_model` for `CAMERA_SIZE`."""
    cache = _checked_engines(tiny_model, tensorrt_version)
    with emulating(tmp_path_factory.mktemp("emulator"), tensorrt_version) as emulator:
        shutil.copytree(cache, emulator.cache)
        yield emulator
