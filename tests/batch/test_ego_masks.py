import cv2
import numpy as np
import pytest

from foveanet_ros.result import IGNORED
from tests.media.recordings import entry, mask_of, read_bag, write_bag


@pytest.fixture
def bag(tmp_path, drive):
    for rows in (10, 20, 30):
        mask = np.zeros((120, 160), np.uint8)
        mask[-rows:] = 255
        cv2.imwrite(str(tmp_path / f"rows={rows}.png"), mask)
    topics = "/front/image_raw", "/rear/image_raw", "/side/image_raw"
    return write_bag(tmp_path / "drive", [entry(0, drive[0], topic) for topic in topics])


def test_each_camera_has_its_own_ego_mask(segment, bag, tmp_path):
    def run(*masks):
        return segment(bag, "--mode", "fast", *(f"--ego-mask={text.format(tmp_path)}" for text in masks))

    assert run("front={}/rows=10.png", "/rear/image_raw={}/rows=20.png", "{}/rows=30.png") == 0
    messages = read_bag(segment.out / segment.report[0]["outputs"][0])
    hidden = [
        (mask_of(messages[f"/foveanet/{name}/segmentation"][0][1]) == IGNORED).sum()
        for name in ("front", "rear", "side")
    ]
    assert hidden == [10 * 160, 20 * 160, 30 * 160]
    assert run("rear={}/rows=10.png", "front={}/rows=20.png", "{}/rows=30.png") == 1  # Not the results of these.


def test_a_mask_for_no_camera_is_refused(segment, bag, tmp_path, capsys):
    assert segment(bag, "--ego-mask", f"back={tmp_path}/rows=10.png") == 1
    assert "no input has the camera 'back'. Their cameras: front, rear, side" in capsys.readouterr().err
