import cv2
import numpy as np
import pytest

from foveanet_ros.cli.main import main
from foveanet_ros.media.ego_mask import read_ego_mask
from foveanet_ros.media.own_body import TooLittleMotionError, find_body, shrink
from foveanet_ros.sample import render
from tests.media.recordings import entry, write_bag

WIDTH, HEIGHT = 320, 240
X, Y = np.meshgrid(np.linspace(-1, 1, WIDTH), np.linspace(0, 1, HEIGHT))
BONNET = Y > 0.8 + 0.15 * X**2


@pytest.fixture(scope="module")
def drive():
    return [render(3 * index, WIDTH, HEIGHT, seed=5).image for index in range(16)]


def with_body(drive, body, colour):
    """Glossy paint, under a changing exposure and a noisy sensor."""
    rng = np.random.default_rng(0)
    for index, image in enumerate(drive):
        paint = 0.75 * np.array(colour) + 0.25 * cv2.GaussianBlur(image[::-1], (0, 0), 1.5)
        exposed = np.where(body[..., None], paint, image) * (1 + 0.1 * np.sin(index / 3))
        yield (exposed + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


def iou(mask, body):
    return np.count_nonzero((mask > 0) & body) / np.count_nonzero((mask > 0) | body)


@pytest.mark.parametrize(
    ("body", "colour"),
    [
        (BONNET, (230, 230, 230)),
        (BONNET, (110, 110, 112)),
        (Y > 0.7, (120, 20, 20)),
        (Y > 0.82 + (X - 0.7) ** 2 / 2, (20, 30, 90)),
        (BONNET | (Y < 0.1), (15, 15, 15)),
    ],
    ids=["white", "as grey as the road", "dashboard", "one wing", "with a roof"],
)
def test_the_body_is_found(drive, body, colour):
    assert iou(find_body(map(shrink, with_body(drive, body, colour)), WIDTH, HEIGHT), body) > 0.9


def test_traffic_past_a_parked_vehicle_is_no_drive(drive):
    frames = [drive[0].copy() for _ in drive]
    for index, frame in enumerate(frames):
        frame[110:170, 18 * index :][:, :60] = 200
    with pytest.raises(TooLittleMotionError, match="stands still"):
        find_body(map(shrink, frames), WIDTH, HEIGHT)


@pytest.fixture
def bag(drive, tmp_path):
    cameras = {"/front/image_raw": with_body(drive, BONNET, (30, 30, 40)), "/roof/image_raw": drive}
    entries = [entry(index, image, topic) for topic, images in cameras.items() for index, image in enumerate(images)]
    return write_bag(tmp_path / "bag", sorted(entries, key=lambda item: item.time))


def test_only_the_camera_with_a_bonnet_gets_a_mask(bag, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["ego-mask", str(bag)]) == 0
    folder = tmp_path / "ego-masks"
    assert sorted(path.name for path in folder.glob("*.*g")) == ["front-check.jpg", "front.png", "roof-check.jpg"]
    assert iou(read_ego_mask(folder / "front.png"), BONNET) > 0.9
    assert "--ego-mask /front/image_raw=ego-masks/front.png" in capsys.readouterr().out

    (folder / "front.png").write_text("retouched")
    assert main(["ego-mask", str(bag)]) == 1
    assert (folder / "front.png").read_text() == "retouched"


def test_one_camera_may_name_its_file(bag, tmp_path):
    command = ["ego-mask", str(bag), "--output", str(tmp_path / "bonnet.png")]
    assert main(command) == 1
    assert main([*command, "--topic", "/front/image_raw"]) == 0
    assert iou(read_ego_mask(tmp_path / "bonnet.png"), BONNET) > 0.9


def test_a_vehicle_that_stands_gets_an_error_and_no_mask(drive, tmp_path, capsys):
    bag = write_bag(tmp_path / "bag", [entry(index, drive[0]) for index in range(12)])
    assert main(["ego-mask", str(bag), "--output", str(tmp_path / "out")]) == 1
    assert "in which the vehicle drives" in capsys.readouterr().err and not (tmp_path / "out").exists()
