"""The real TensorRT runtime. These tests need neither PyTorch nor ROS."""

import gc
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import cv2
import numpy as np
import pytest

from foveanet_ros import IGNORED, Frame, Output, Segmenter, Settings
from foveanet_ros.cli.main import main
from foveanet_ros.errors import BackendError
from foveanet_ros.sample import render

pytestmark = pytest.mark.gpu
both_modes = pytest.mark.parametrize("mode", ["accurate", "fast"])


@pytest.fixture(scope="module")
def cpu():
    with Segmenter(Settings(backend="cpu", precision="fp32")) as segmenter:
        yield segmenter


@pytest.fixture(scope="module")
def street():
    return [render(index).image for index in (0, 40, 80)]


def free_bytes(segmenter):
    gc.collect()
    with segmenter.runtime.device.context.current():
        return import_module("pycuda.driver").mem_get_info()[0]


def assert_agree(gpu, cpu, frames, mode):
    for frame in frames:
        ours, reference = (segmenter.stream().segment(frame, mode=mode) for segmenter in (gpu, cpu))
        print(mode, (ours.mask == reference.mask).mean(), (ours.refined == reference.refined).mean())
        assert ours.backend == "tensorrt"
        assert (ours.mask == reference.mask).mean() >= 0.995
        assert (ours.refined == reference.refined).mean() >= 0.995
        assert ours.fovea.score == pytest.approx(reference.fovea.score, rel=0.02)


@both_modes
@pytest.mark.data
def test_masks_match_the_cpu_on_real_frames(gpu, cpu, data, mode):
    paths = sorted((data / "camvid-960x720" / "val").iterdir())[::20]
    assert_agree(gpu, cpu, [Frame.from_bgr(cv2.imread(str(path))) for path in paths], mode)


@both_modes
def test_masks_match_the_cpu_on_a_padded_frame(gpu, cpu, mode):
    assert_agree(gpu, cpu, [render(10, 641, 501).image], mode)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_verify_passes_with_no_stage_in_fp32_that_need_not_be(gpu, tmp_path, caplog, precision):
    assert main(["verify", "--precision", precision, "--output", str(tmp_path / "report.json")]) == 0
    assert "fp32" not in caplog.text


def test_the_doctors_engine_runs(gpu):
    assert main(["doctor", "--backend", "tensorrt"]) == 0


def test_int8_gives_nearly_the_same_masks(gpu, street):
    with Segmenter(Settings(backend="tensorrt", precision="int8")) as rounded:
        assert (rounded.segment(street[0]).refined == gpu.segment(street[0]).refined).mean() > 0.98


@both_modes
@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_frame_gives_a_sane_result(gpu, mode, level):
    outputs = [Output.REFINED, Output.HEATMAP, Output.CONFIDENCE, Output.BOXES]
    result = gpu.stream().segment(np.full((720, 960, 3), level, np.uint8), outputs, mode=mode)
    assert result.refined.max() < len(gpu.manifest.classes)
    assert np.isfinite(result.heatmap).all()
    assert result.confidence.min() >= 255 // len(gpu.manifest.classes)


@both_modes
def test_the_early_mask_and_the_ego_mask(gpu, street, mode):
    ego, early = np.zeros((10, 10), np.uint8), []
    ego[8:] = 1
    staged = gpu.stream(ego).segment(street[0], mode=mode, on_mask=early.append)
    at_once = gpu.stream(ego).segment(street[0], mode=mode)
    assert early[0].refined is None
    assert np.array_equal(early[0].mask, at_once.mask)
    assert np.array_equal(staged.refined, at_once.refined)
    assert (staged.refined[576:] == IGNORED).all()
    assert (staged.refined[:576] != IGNORED).all()


def test_cameras_on_their_own_threads_get_their_own_masks(gpu, street):
    def camera(frame):
        stream = gpu.stream()
        return [stream.segment(frame).refined for _ in range(30)]

    with ThreadPoolExecutor(6) as pool:
        for frame, masks in zip(street * 2, pool.map(camera, street * 2), strict=True):
            expected = gpu.segment(frame).refined
            assert all(np.array_equal(mask, expected) for mask in masks)


def test_closed_streams_give_their_memory_back(gpu, street):
    gpu.segment(street[0])
    before = free_bytes(gpu)
    for _ in range(10):
        stream = gpu.stream()
        stream.segment(street[0])
        stream.close()
    assert before - free_bytes(gpu) < 50e6


def test_lack_of_memory_is_reported_and_passes(gpu, street):
    expected, stream, device = gpu.segment(street[1]).refined, gpu.stream(), gpu.runtime.device
    nearly_all = free_bytes(gpu) - (16 << 20)
    with device.context.setup():
        hog = device.buffer(nearly_all)
    try:
        with pytest.raises(BackendError, match="memory"):
            stream.segment(street[0])
    finally:
        del hog
    assert np.array_equal(stream.segment(street[1]).refined, expected)


def test_an_engine_that_tensorrt_refuses_is_rebuilt(gpu, street):
    stream, store = gpu.stream(), gpu.runtime.store
    expected = stream.segment(street[0], [Output.CONFIDENCE]).confidence
    stream.close()
    stages = gpu.plan(gpu.layout(960, 720), "accurate").stages
    stage = next(stage for step, stage in stages.items() if step.graph == "confidence")
    store.write(stage, store.read(stage)._replace(serialised=b"an engine of another TensorRT"))
    with Segmenter(Settings(backend="tensorrt")) as restarted:
        rebuilt = restarted.segment(street[0], [Output.CONFIDENCE]).confidence
    assert np.abs(rebuilt.astype(int) - expected).max() <= 1
