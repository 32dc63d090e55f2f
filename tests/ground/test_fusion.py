from types import SimpleNamespace

import numpy as np
import pytest

from foveanet_ros import IGNORED, CameraModel, Costmap, GroundSettings, Pose
from foveanet_ros.ground.cloud import Cloud
from foveanet_ros.ground.fusion import CloudPairing, CostmapFusion, PairedCloud
from foveanet_ros.ground.transforms import TransformTree
from foveanet_ros.sample import Label
from foveanet_ros.sample.bag import cloud_message, tf_message
from foveanet_ros.sample.sensors import POINT

MS = 10**6
SETTINGS = GroundSettings(range=2, resolution=1)


def marked(row, column, cost):
    costmap = Costmap.unknown(SETTINGS)
    costmap.cells[row, column] = cost
    return costmap


def known(stamped):
    cells = stamped.costmap.cells
    return {(row, column): cells[row, column] for row, column in np.argwhere(cells >= 0).tolist()}


def driving(metres_a_second):
    tree = TransformTree()
    for seconds in (0, 1):
        pose = Pose.from_quaternion((metres_a_second * seconds, 0, 0))
        tree.add(tf_message(1000 * MS * seconds, "odom", {"base_link": pose}), static=False)
    return tree


def test_a_camera_counts_only_while_it_delivers_and_its_stamps_keep_up():
    fusion = CostmapFusion(SETTINGS, TransformTree())
    fusion.add("front", 1000 * MS, marked(0, 0, 100), now=0)
    both = fusion.add("rear", 990 * MS, marked(1, 1, 0), now=10 * MS)
    assert (both.stamp, known(both)) == (1000 * MS, {(0, 0): 100, (1, 1): 0})
    assert known(fusion.add("rear", 1600 * MS, marked(1, 1, 0), now=20 * MS)) == {(1, 1): 0}
    assert known(fusion.add("rear", 1600 * MS, marked(1, 1, 0), now=600 * MS)) == {(1, 1): 0}


def test_a_camera_that_lags_or_cannot_see_takes_nothing_from_the_others():
    fusion = CostmapFusion(SETTINGS, TransformTree())
    fusion.add("front", 9000 * MS, marked(0, 0, 0), now=0)
    late = fusion.add("rear", 1000 * MS, marked(1, 1, 0), now=0)
    assert (late.stamp, known(late), fusion.lagging) == (9000 * MS, {(0, 0): 0}, {"rear"})
    assert known(fusion.add("rear", 99_000 * MS, None, now=0)) == {(0, 0): 0}
    assert known(fusion.add("front", 9100 * MS, None, now=0)) == {}


def test_nothing_survives_a_jump_back_in_time():
    fusion = CostmapFusion(SETTINGS, TransformTree())
    fusion.add("front", 9000 * MS, marked(0, 0, 0), now=0)
    fusion.add("rear", 9000 * MS, marked(1, 1, 0), now=0)
    assert known(fusion.add("front", 1000 * MS, marked(2, 2, 0), now=0)) == {(2, 2): 0}


def test_when_every_camera_is_silent_the_costmap_becomes_unknown():
    fusion = CostmapFusion(SETTINGS, TransformTree())
    assert fusion.expire(now=9000 * MS) is None
    fusion.add("front", 0, marked(0, 0, 0), now=10_000 * MS)
    assert fusion.expire(now=10_400 * MS) is None
    assert known(fusion.expire(now=10_600 * MS)) == {}
    assert fusion.expire(now=10_700 * MS) is None


def test_an_earlier_cameras_cells_move_with_the_odometry():
    fusion = CostmapFusion(SETTINGS, driving(10))
    fusion.add("front", 100 * MS, marked(2, 3, 100), now=0)
    assert known(fusion.add("rear", 200 * MS, marked(0, 0, 0), now=0)) == {(2, 2): 100, (0, 0): 0}


def paired(pairing, now):
    return [(pair.cloud.stamp // MS, [view.stamp // MS for view in pair.views]) for pair in pairing.ready(now * MS)]


def stamped(milliseconds):
    return SimpleNamespace(stamp=milliseconds * MS)


def test_a_cloud_waits_for_its_nearest_frame_however_slow_the_model():
    pairing = CloudPairing(SETTINGS)
    pairing.add_view("front", 950 * MS, stamped(950))
    pairing.add_cloud(stamped(1000), now=0)
    assert paired(pairing, now=10) == []
    pairing.expect("front", 1010 * MS)
    assert paired(pairing, now=3000) == []
    pairing.add_view("front", 1010 * MS, stamped(1010))
    assert paired(pairing, now=3000) == [(1000, [1010])]


def test_a_cloud_gets_no_old_frame_and_does_not_wait_for_a_dead_camera():
    pairing = CloudPairing(SETTINGS)
    pairing.add_view("front", 900 * MS, stamped(900))
    pairing.add_cloud(stamped(1000), now=0)
    assert paired(pairing, now=250) == [(1000, [])]


def test_a_frame_that_is_dropped_or_fails_holds_no_cloud_up():
    pairing = CloudPairing(SETTINGS)
    for stamp in (1000, 1100):
        pairing.expect("front", stamp * MS)
        pairing.add_cloud(stamped(stamp), now=0)
    pairing.add_view("front", 1100 * MS, None)
    assert paired(pairing, now=0) == [(1000, []), (1100, [])]


@pytest.mark.parametrize(("speed", "expected"), [(0, Label.POLE), (20, Label.SIDEWALK)])
def test_points_are_labelled_where_they_were_when_the_frame_was_taken(scene, speed, expected):
    tree = driving(speed)
    world = scene((Label.POLE, (9.9, 4.9, 0), (10.1, 5.1, 2)))
    view = world.view(CameraModel.pinhole(320, 180, 90), Pose.mount(1.5), stamp=150 * MS)
    cloud = Cloud(cloud_message(100 * MS, "base_link", np.array([(9.9, 5, 0.5, 0), (-5, 0, 0, 0)], POINT)))
    assert PairedCloud(cloud, [view]).labels(SETTINGS, tree)[0].tolist() == [expected, IGNORED]
