import cv2
import numpy as np
import pytest

from foveanet_ros.datasets.classes import DataError
from foveanet_ros.evaluation.methods import read_depth

METRES = np.array([[10, 10, 10, 40, 40, 40], [5, 5, 5, 20, 20, 20]], np.float32).repeat(3, 0)


def test_depth_is_the_same_in_any_unit_and_with_holes(tmp_path):
    sparse = np.zeros_like(METRES)
    sparse[1::3, 1::3] = METRES[1::3, 1::3]
    cv2.imwrite(str(tmp_path / "lidar.png"), (256 * sparse).astype(np.uint16))
    np.save(tmp_path / "stereo.npy", np.where(sparse > 0, sparse, np.nan))
    np.save(tmp_path / "network.npy", 1000 * METRES[None].astype(np.float64))
    for path in tmp_path.iterdir():
        assert read_depth(path, METRES.shape) == pytest.approx(METRES / 40), path.name


def test_the_sky_is_as_far_as_the_farthest_thing(tmp_path):
    np.save(tmp_path / "depth.npy", [[np.inf, 5], [10, 10]])
    assert read_depth(tmp_path / "depth.npy", (2, 2)).tolist() == [[1, 0.5], [1, 1]]


@pytest.mark.parametrize("depth", [METRES[1:], np.dstack([METRES] * 3), 0 * METRES, np.array([{}]), b"", b"text"])
def test_what_is_no_depth_map_is_named(tmp_path, depth):
    path = tmp_path / "depth.npy"
    path.write_bytes(depth) if isinstance(depth, bytes) else np.save(path, depth)
    with pytest.raises(DataError, match=r"depth\.npy"):
        read_depth(path, METRES.shape)
