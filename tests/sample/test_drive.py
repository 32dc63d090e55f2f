import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foveanet_ros import Segmenter, Settings
from foveanet_ros.errors import FrameError
from foveanet_ros.sample import Label, render, write_cityscapes, write_drive
from foveanet_ros.sample.drive import CAMERA_HEIGHT

ROAD_USERS = Label.VEHICLE, Label.PEDESTRIAN, Label.CYCLIST


def test_a_frame_depends_only_on_its_index_and_seed():
    first = render(3, 160, 120).image
    assert not np.array_equal(first, render(4, 160, 120).image)
    assert not np.array_equal(first, render(3, 160, 120, seed=1).image)
    assert np.array_equal(first, render(3, 160, 120).image)


def test_the_first_frame_has_every_class_and_road_users_near_and_far():
    shot = render()
    assert set(np.unique(shot.labels)) == set(Label)
    for label in ROAD_USERS:
        depths = shot.depth[shot.labels == label]
        assert depths.min() < 20 and depths.max() > 35


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 100_000), st.integers(1, 200), st.integers(1, 200))
def test_the_ground_truth_is_consistent_at_any_time_and_size(index, width, height):
    shot = render(index, width, height)
    assert shot.image.shape == (height, width, 3)
    assert np.array_equal(shot.instances > 0, np.isin(shot.labels, ROAD_USERS))
    assert np.array_equal(np.isinf(shot.depth), shot.labels == Label.SKY)
    for number in np.unique(shot.instances[shot.instances > 0]):
        assert len(np.unique(shot.labels[shot.instances == number])) == 1


def test_the_intrinsics_put_the_road_on_the_ground_and_people_on_their_feet():
    shot = render()
    (_, focal, horizon), rows = shot.intrinsics[1], np.indices(shot.labels.shape)[0]
    for label, top in (Label.ROAD, 0), (Label.PEDESTRIAN, 1.76):
        where = shot.labels == label
        heights = CAMERA_HEIGHT - (rows[where] - horizon) * shot.depth[where] / focal
        assert (heights.min(), heights.max()) == pytest.approx((0, top), abs=0.06)


def test_the_vanishing_point_follows_the_bend_on_the_horizon():
    left, right = render(0, 320, 240), render(400, 320, 240)
    assert left.vanishing_point[0] < 140 and right.vanishing_point[0] > 180
    assert left.vanishing_point[1] == pytest.approx(left.intrinsics[1, 2])


def test_a_huge_frame_is_refused():
    with pytest.raises(FrameError, match="limit"):
        render(0, 100_000, 100_000)


def test_the_drive_is_written_in_order(tmp_path):
    paths = write_drive(tmp_path / "drive", 3, 160, 120)
    assert paths == sorted((tmp_path / "drive").iterdir())
    assert np.abs(cv2.imread(str(paths[2]))[..., ::-1] - render(2, 160, 120).image.astype(int)).mean() < 5


def test_cityscapes_instances_carry_their_label_id(tmp_path):
    write_cityscapes(tmp_path, train=1, val=1)
    stem = tmp_path / "gtFine/val/sample/sample_000001_000000_gtFine"
    ids, instances = (cv2.imread(f"{stem}_{kind}Ids.png", cv2.IMREAD_UNCHANGED) for kind in ("label", "instance"))
    assert np.array_equal(np.where(instances >= 1000, instances // 1000, instances), ids)
    assert np.array_equal(instances >= 1000, np.isin(ids, (24, 25, 26)))


@pytest.mark.parametrize("mode", ["accurate", "fast"])
def test_the_shipped_model_parses_the_drive(mode):
    shot = render()
    with Segmenter(Settings(mode=mode, backend="cpu", refine=False)) as segmenter:
        assert [entry.name for entry in segmenter.manifest.classes] == [label.name.lower() for label in Label]
        mask = segmenter.segment(shot.image).mask
    assert (mask == shot.labels).mean() > 0.9
    assert (mask[shot.labels == Label.VEHICLE] == Label.VEHICLE).mean() > 0.8
