"""What RViz is sent, whatever the camera sends."""

import numpy as np
import pytest

from foveanet_ros import CameraModel, Fovea, Observation
from foveanet_ros.media.bags.message import make
from foveanet_ros.media.encodings import decode
from foveanet_ros.message_fields import Segmented
from foveanet_ros.result import Result
from foveanet_ros.topics import COMPRESSED_IMAGE, IMAGE, TOPICS
from tests.media.recordings import entry, noise

NV12 = {"encoding": "nv12", "width": 64, "height": 48, "step": 64, "data": noise(0).reshape(-1)[: 64 * 72]}


def message(name, observation, result=None):
    return TOPICS[name].message(Segmented(observation, result, None, make))


@pytest.mark.parametrize(
    ("type_name", "fields"),
    [
        (IMAGE, NV12),
        (IMAGE, entry(0, noise(0), encoding="bgr8", width=60).fields),  # RViz would not skip the rows' padding.
        (COMPRESSED_IMAGE, entry(0, noise(0), encoding="jpeg").fields),
    ],
)
def test_the_cameras_picture_is_plain_rgb(type_name, fields):
    frame = decode(make(type_name, **fields))
    image = message("image", Observation(frame))
    assert (image.encoding, image.step) == ("rgb8", 3 * frame.width)
    assert np.array_equal(image.data.reshape(frame.height, frame.width, 3), frame.rgb())


@pytest.mark.parametrize("frame_id", ["optical", ""])
def test_a_marker_is_sent_only_with_a_frame_to_place_it_in(frame_id):
    camera = CameraModel.pinhole(64, 48, 90)
    observation = Observation(decode(make(IMAGE, **NV12)), 0, frame_id, camera)
    result = Result("accurate", "cpu", 0.0, fovea=Fovea(16, 12, 32, 24, 1.0))
    assert (message("fovea_marker", observation, result) is not None) == bool(frame_id)
