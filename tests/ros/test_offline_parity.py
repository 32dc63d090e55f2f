"""A bag gives the same messages through the live node as through `foveanet segment`."""

import pytest

from foveanet_ros.cli.main import main
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.inputs import open_recording
from foveanet_ros.sample import render
from tests.media.recordings import CAMERA, entry, stamp, write_bag

OUTPUTS = ("segmentation", "segmentation_refined", "fovea")


@pytest.fixture(params=["sample", pytest.param("camvid", marks=pytest.mark.data)])
def pictures(request):
    if request.param == "sample":
        return (render(12 * index, 320, 240).image for index in range(8))
    folder = request.getfixturevalue("data") / "camvid-960x720/val"
    return (stamped.frame.rgb() for stamped in open_recording(folder).frames())


def test_every_live_message_equals_the_offline_one(tmp_path, tiny_model, start_node, probe, pictures, street):
    from rclpy.serialization import deserialize_message

    from foveanet_ros.ros.messages import message_type

    def read(bag, topic):
        for message in bag.messages([topic]):
            yield deserialize_message(message.cdr(), message_type(message.type))

    source = Bag(write_bag(tmp_path / "drive", (entry(index, picture) for index, picture in enumerate(pictures))))
    settings = ["--model", str(tiny_model), "--backend", "cpu", "--precision", "fp32"]
    assert main(["segment", str(source.path), "--output", str(tmp_path / "out"), *settings]) == 0
    offline = Bag(tmp_path / "out/bags/drive", ["/foveanet/camera/segmentation"])

    camera = probe.camera(start_node())
    camera.segment(street, *OUTPUTS)
    camera.step(street, *OUTPUTS, stamp=divmod(stamp(10**6), 10**9))  # The bag then starts with a jump back.
    recorded = (read(offline, f"/foveanet/camera/{output}") for output in OUTPUTS)
    for frame, *expected in zip(read(source, CAMERA), *recorded, strict=True):
        camera.publisher.publish(frame)
        assert probe.wait(lambda header=frame.header: camera.answers(header, *OUTPUTS)) == expected
    assert len(camera.outputs["segmentation"]) > source.cameras[CAMERA] >= 8
