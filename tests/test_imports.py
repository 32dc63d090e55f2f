"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import foveanet_ros

PACKAGE = Path(foveanet_ros.__file__).resolve().parent
TORCH_USERS = "model/", "adapting/", "training/", "export/", "benchmark/pytorch.py"
ONLY_IN = {
    "torch": TORCH_USERS,
    "timm": TORCH_USERS,
    "foveanet_ros.model": (*TORCH_USERS, "cli/export.py"),
    "rclpy": ("node/", "replay/", "benchmark/stopwatch.py", "cli/demo.py"),
    "tensorrt": ("runtime/tensorrt/device.py",),
    "pycuda": ("runtime/tensorrt/device.py",),
    "openvino": ("runtime/cpu.py",),
    "foveanet_ros.cli": (
        "cli/",
        "__main__.py",
    ),
    "foveanet_ros.segmenter": (
        "__init__.py",
        "stream.py",
        "verification.py",
        "adapting/",
        "batch/",
        "cli/",
        "evaluation/",
        "node/",
        "export/",
        "benchmark/",
    ),
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("module", ONLY_IN)
def test_a_module_is_imported_only_where_it_belongs(module):
    importers = [
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if any(f"{name}.".startswith(f"{module}.") for name in imports(path))
    ]
    assert importers
    assert [path for path in importers if not path.startswith(ONLY_IN[module])] == []
