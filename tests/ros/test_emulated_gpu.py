"""The node, as its own process, on the TensorRT runtime and an emulated GPU."""

# ruff: noqa: F811

import numpy as np
import pytest

from foveanet_ros import Segmenter, Settings
from foveanet_ros.sample import render
from tests.emulator.fixtures import CAMERA_SIZE, emulator_with_engines, tensorrt_version  # noqa: F401

pytestmark = pytest.mark.emulated
ON_THE_GPU = {"backend": "tensorrt", "precision": "fp16"}


def test_several_cameras_get_the_cpus_masks_until_a_fatal_error_ends_the_node(
    emulator_with_engines, start_node, probe, tiny_model, tmp_path
):
    emulator_with_engines.set(fatal_file=str(tmp_path / "fatal"))
    names = ["front", "left", "right"]
    node = start_node(cameras=names, **ON_THE_GPU)
    cameras = [probe.camera(node, name) for name in names]
    pictures = [render(50 * index, *CAMERA_SIZE).image for index in range(len(names))]
    outputs = "segmentation", "segmentation_refined"
    for camera, picture in zip(cameras, pictures, strict=True):
        camera.segment(picture, *outputs)

    headers = [camera.send(picture) for camera, picture in zip(cameras, pictures, strict=True)]
    cpu = Segmenter(Settings(model=tiny_model, backend="cpu", precision="fp32"))
    for camera, picture, header in zip(cameras, pictures, headers, strict=True):
        messages = probe.wait(lambda camera=camera, header=header: camera.answers(header, *outputs))
        expected = cpu.segment(picture)
        for message, mask in zip(messages, (expected.mask, expected.refined), strict=True):
            assert (np.frombuffer(message.data, np.uint8) == mask.ravel()).mean() >= 0.995

    (tmp_path / "fatal").touch()
    probe.wait(lambda: node.process.poll() is not None, meanwhile=lambda: cameras[1].send(pictures[1]))
    assert node.process.returncode == 1
    assert "only in a new process" in node.log


@pytest.mark.parametrize("tensorrt_version", ["10.3.0"])
def test_no_mask_of_a_wrong_engine_is_published(emulator_with_engines, start_node, probe):
    for path in emulator_with_engines.cache.rglob("prepare-*.engine"):
        path.unlink()
    emulator_with_engines.spoil("image", "swap")
    camera = probe.camera(start_node(mode="fast", refine=False, **ON_THE_GPU))
    masks, picture = camera.listen("segmentation"), render(0, *CAMERA_SIZE).image
    status = camera.status(lambda status: "is refused" in status["message"], lambda: camera.send(picture), period=0.3)
    assert "prepare-160x120" in status["message"]
    assert "TensorRT 10.3.0" in status["message"]
    assert not masks
