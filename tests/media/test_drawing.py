import numpy as np
import pytest

from foveanet_ros import IGNORED, Fovea, Frame
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.media.drawing import colorize, heat_overlay, overlay

CLASSES = [SemanticClass(name=f"class {i}", category="all", color=(200, 20 * i, 10)) for i in range(11)]


def grey(width, height):
    return Frame(np.full((height, width, 3), 100, np.uint8))


def test_each_class_has_its_colour_and_ignored_is_black():
    assert colorize(np.array([[0, 3, IGNORED]], np.uint8), CLASSES).tolist() == [[[200, 0, 10], [200, 60, 10], [0] * 3]]


def test_the_overlay_tints_classes_outlines_the_fovea_and_leaves_the_bonnet():
    mask = np.zeros((480, 640), np.uint8)
    mask[400:] = IGNORED
    picture = overlay(grey(640, 480), mask, CLASSES, Fovea(100, 50, 320, 240, 1.0))
    rows, columns = np.nonzero((picture[:400] == 255).all(axis=2))
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (100, 50, 419, 289)
    assert picture[200, 200].tolist() == [150, 50, 55]
    assert picture[410, 200].tolist() == [100, 100, 100]


@pytest.mark.parametrize(("width", "height"), [(640, 480), (1242, 375), (720, 1280), (3840, 2160)])
def test_the_legend_shows_every_class_below_the_scene(width, height):
    picture = overlay(grey(width, height), np.zeros((height, width), np.uint8), CLASSES)
    scene, legend = np.split(picture, [height * 3 // 4])
    assert (scene == (150, 50, 55)).all()
    assert all((legend == entry.color).all(axis=2).any() for entry in CLASSES)


@pytest.mark.parametrize(("width", "height"), [(1, 1), (64, 48), (2000, 8)])
def test_a_picture_too_small_for_a_legend_has_none(width, height):
    assert (overlay(grey(width, height), np.zeros((height, width), np.uint8), CLASSES) == (150, 50, 55)).all()


def test_far_is_brighter_than_near_and_a_flat_heatmap_is_all_near():
    picture = heat_overlay(grey(3, 1), np.array([[0.1, 0.2, 0.3]], np.float32)).sum(axis=2)[0]
    assert picture[0] < picture[1] < picture[2]
    assert (heat_overlay(grey(3, 1), np.ones((1, 3), np.float32)).sum(axis=2) == picture[0]).all()


def test_a_few_far_pixels_leave_the_scene_bright_and_the_middle_distance_apart():
    heatmap = np.array([[0.0, 0.03, 0.6]], np.float32)  # On a street, nine scores in ten are below 0.03.
    near, middle, _ = heat_overlay(grey(3, 1), heatmap)[0].astype(int)
    assert near.mean() > 80
    assert np.abs(middle - near).max() > 40
