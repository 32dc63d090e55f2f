import re
import shutil
import sys

import numpy as np
import psutil
import pytest

from foveanet_ros.media.inputs import open_recording
from foveanet_ros.sample.bag import write_bag

DEMO = (sys.executable, "-m", "foveanet_ros.cli.demo", "--no-rviz", "--backend", "cpu")
pytestmark = pytest.mark.skipif(not shutil.which("foveanet_node"), reason="needs the built package: run scripts/test")


def test_it_writes_an_overlay_of_every_frame_beside_an_older_one(folder, tiny_model, tmp_path, start):
    (tmp_path / "overlay.mp4").write_text("mine")
    demo = start(*DEMO, folder, "--model", tiny_model, "--output", tmp_path)

    assert demo.finish() == 0
    assert re.search(r"Segmented 5 frames.*\nFrame rate: [\d.]+ fps.*\nLatency.* median [\d.]+ ms", demo.output)
    assert (tmp_path / "overlay.mp4").read_text() == "mine"
    overlays, cameras = open_recording(tmp_path / "overlay-2.mp4").frames(), open_recording(folder).frames()
    for overlay, camera in zip(overlays, cameras, strict=True):
        assert overlay.time == camera.time
        assert np.abs(overlay.frame.rgb().astype(int) - camera.frame.rgb()).mean() > 10


def test_a_bag_with_a_mount_gets_the_costmap_beside_the_overlay(tiny_model, tmp_path, start):
    drive = write_bag(tmp_path / "drive", 3, 320, 240)
    assert start(*DEMO, drive, "--model", tiny_model, "--mode", "fast", "--output", tmp_path).finish() == 0
    *_, last = open_recording(tmp_path / "overlay.mp4").frames()
    costmap = last.frame.rgb()[:, 320:]
    assert costmap.shape == (240, 180, 3) and (costmap > 200).all(axis=2).mean() > 0.05  # Road is light.


def test_it_ends_when_the_node_cannot_start(folder, start):
    demo = start(*DEMO, folder, "--model", "no-such-model")
    assert demo.finish() == 1
    assert "no-such-model" in demo.output
    assert "Traceback" not in demo.output


def test_ending_it_ends_the_node(folder, tiny_model, start, probe):
    demo = start(*DEMO, folder, "--model", tiny_model)
    (node,) = probe.wait(psutil.Process(demo.pid).children)
    demo.terminate()
    assert demo.finish() == 130
    assert not node.is_running()
