"""The package as users install it, run away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path

import pytest

from foveanet_ros.sample import write_drive

ROOT = Path(__file__).resolve().parents[1]
SHARED = ("config", "engines", "msg", "recipes")


def run(*command, folder, **environment):
    """Without the paths by which scripts/env leads to the checkout and its build."""
    for name in ("PATH", "PYTHONPATH", "AMENT_PREFIX_PATH", "LD_LIBRARY_PATH"):
        paths = os.environ.get(name, "").split(os.pathsep)
        kept = [
            path for path in paths if Path(path) != ROOT and not path.startswith((f"{ROOT}/build", f"{ROOT}/scripts"))
        ]
        environment.setdefault(name, os.pathsep.join(kept))
    return subprocess.check_output(command, cwd=folder, env=os.environ | environment, text=True, timeout=600)


def copy_source(folder):
    return shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__"))


def assert_whole(package):
    for name in SHARED:
        for file in filter(Path.is_file, (ROOT / name).rglob("*")):
            assert (package / "share" / file.relative_to(ROOT)).is_file()
    for module in (ROOT / "foveanet_ros").rglob("*.py"):
        assert (package / module.relative_to(ROOT / "foveanet_ros")).is_file()


def test_a_wheel_made_from_the_source_archive_segments_an_image(tmp_path, tiny_model):
    source, site = copy_source(tmp_path / "source"), tmp_path / "site"
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source, folder=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    shutil.unpack_archive(wheel, site, "zip")
    assert_whole(site / "foveanet_ros")

    (image,) = write_drive(tmp_path / "drive", frames=1, width=160, height=120)
    options = ("--output", "out", "--backend", "cpu", "--model", tiny_model)
    run(sys.executable, "-m", "foveanet_ros", "segment", image, *options, folder=site)
    assert (site / "out" / "masks" / f"{image.stem}.png").is_file()


@pytest.mark.skipif(not shutil.which("colcon"), reason="needs ROS 2: run scripts/test")
def test_a_colcon_workspace_holds_the_library_beside_its_messages(tmp_path):
    copy_source(tmp_path / "src" / "foveanet_ros")
    run("colcon", "build", "--cmake-args", "-GNinja", folder=tmp_path)
    prefix = tmp_path / "install" / "foveanet_ros"
    check = (
        "import foveanet_ros.msg, foveanet_ros.node.main, rclpy.serialization as serialization; "
        "serialization.serialize_message(foveanet_ros.msg.FoveaRegion()); print(foveanet_ros.__path__[0])"
    )
    package = Path(run("bash", "-c", '. install/setup.bash && python3 -c "$0"', check, folder=tmp_path).strip())

    assert package.is_relative_to(prefix)
    assert_whole(package)
    assert (package / "__init__.py").read_text() == (ROOT / "foveanet_ros" / "__init__.py").read_text()
    assert os.access(prefix / "lib" / "foveanet_ros" / "foveanet_node", os.X_OK)
    assert (prefix / "share" / "foveanet_ros" / "launch" / "vehicle.launch.py").is_file()


def test_rosdep_and_the_documented_pip_line_cover_every_dependency():
    pip_line = re.search(r"pip install --user .*", (ROOT / "docs" / "setup.md").read_text(encoding="utf-8"))[0]
    from_rosdep = re.findall(r">python3-(\w+)<", (ROOT / "package.xml").read_text(encoding="utf-8"))
    pip_names = {"opencv": "opencv-python-headless", "yaml": "pyyaml"}
    covered = {*re.findall(r"[\w.-]+", pip_line), *(pip_names.get(name, name) for name in from_rosdep)}
    needed = {re.match(r"[\w.-]+", line)[0] for line in requires("foveanet_ros") if "extra ==" not in line}
    assert needed <= covered


def test_rosdep_brings_every_command_that_the_docs_use():
    docs = "".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    needed = {"python3-pip", *(f"ros2{verb}" for verb in re.findall(r"\bros2 ([a-z]+)", docs))}
    assert needed <= set(re.findall(r"<exec_depend>(.*)<", (ROOT / "package.xml").read_text(encoding="utf-8")))
