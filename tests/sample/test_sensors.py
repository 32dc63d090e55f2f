import numpy as np
import pytest

from foveanet_ros.sample import Label, render, sensors


def in_base_frame(index):
    records, labels = sensors.sweep(render(index, 320, 240))
    return sensors.LIDAR_MOUNT.apply(np.column_stack([records[axis] for axis in "xyz"])), labels


def test_the_lidar_finds_the_road_on_the_ground_all_around_and_vehicles_above_it():
    points, labels = in_base_frame(0)
    assert np.abs(points[labels == Label.ROAD, 2]).max() < 0.01
    assert points[labels == Label.ROAD, 0].min() < -20
    assert points[labels == Label.VEHICLE, 2].max() == pytest.approx(1.5, abs=0.1)


def test_by_the_odometry_a_pole_stays_where_it_is():
    poles = []
    for index in (0, 8):
        points, labels = in_base_frame(index)
        poles.append(sensors.odometry(index).apply(points[(labels == Label.POLE) & (points[:, 2] < 2)])[:, :2])
    assert np.median(np.linalg.norm(poles[0][:, None] - poles[1], axis=2).min(axis=1)) < 0.15
