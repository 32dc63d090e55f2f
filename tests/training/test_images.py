"""Training reads a picture as the node and `segment` do."""

import cv2
import numpy as np
import pytest

from foveanet_ros.datasets.classes import CAMVID, DataError
from foveanet_ros.datasets.reader import DataSet


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_a_deep_picture_keeps_its_brightness(plain, bits):
    expected = DataSet(plain, "train", CAMVID)[0].image
    cv2.imwrite(str(plain / "train/images/a.png"), expected[..., ::-1].astype(np.uint16) << (bits - 8))
    assert np.array_equal(DataSet(plain, "train", CAMVID)[0].image, expected)


def test_a_jpeg_with_lost_bytes_is_named(plain):
    png = plain / "train/images/a.png"
    data = cv2.imencode(".jpg", cv2.imread(str(png)))[1].tobytes()
    png.unlink()
    png.with_suffix(".jpg").write_bytes(data[:1500] + data[2500:])
    with pytest.raises(DataError, match=r"a\.jpg.*Corrupt JPEG data"):
        DataSet(plain, "train", CAMVID)[0]
