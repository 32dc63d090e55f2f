"""The CPU runtime's rewrites, its cache, and its choice of precision."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from foveanet_ros import Output, Segmenter, Settings
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.programs import STILL_SIZES
from foveanet_ros.runtime import choose
from foveanet_ros.runtime.cpu import CpuRuntime
from foveanet_ros.runtime.cpu_rewrites import pool_by_reducing, resize_by_gathering, sign_by_comparing
from foveanet_ros.runtime.processor import Processor
from foveanet_ros.runtime.quantise import round_keeping_sums
from foveanet_ros.sample import render

PICTURE = render(0, 200, 150).image


def graph(x, shape, body, constants=""):
    given, wanted = (",".join(map(str, sides)) for sides in (x.shape, shape))
    signature = f"(float[{given}] x) => (float[{wanted}] y) {constants}"
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> test {signature} {{ {body} }}')


def assert_rewritten(rewrite, model, x, replaced):
    (expected,), operator = ReferenceEvaluator(model).run(None, {"x": x}), model.graph.node[0].op_type
    rewritten = rewrite(model)
    assert (operator not in {node.op_type for node in rewritten.graph.node}) == replaced
    np.testing.assert_allclose(ReferenceEvaluator(rewritten).run(None, {"x": x})[0], expected, atol=1e-5)


@pytest.mark.parametrize("corners", ["half_pixel", "align_corners"])
@pytest.mark.parametrize("seed", range(6))
def test_resizing_by_gathering_is_bilinear(seed, corners):
    rng = np.random.default_rng(seed)
    x, size = rng.normal(size=(1, 2, *rng.integers(1, 14, 2))).astype(np.float32), [1, 2, *rng.integers(2, 20, 2)]
    body = f'y = Resize <mode = "linear", coordinate_transformation_mode = "{corners}"> (x, , , size)'
    model = graph(x, size, body, f"<int64[4] size = {{{','.join(map(str, size))}}}>")
    assert_rewritten(resize_by_gathering, model, x, replaced=corners == "half_pixel")


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("side", "stride", "tiles"), [(2, 2, True), (4, 4, True), (5, 5, False), (4, 2, False)])
def test_pooling_by_reducing_takes_only_windows_that_tile(operator, side, stride, tiles):
    x = np.random.default_rng(0).normal(size=(1, 3, 8, 12)).astype(np.float32)
    body = f"y = {operator} <kernel_shape = [{side}, {side}], strides = [{stride}, {stride}]> (x)"
    model = graph(x, [1, 3, (8 - side) // stride + 1, (12 - side) // stride + 1], body)
    assert_rewritten(pool_by_reducing, model, x, replaced=tiles)


def test_sign_by_comparing_is_sign():
    x = np.array([-2, -1e-30, 0, 5], np.float32)
    assert_rewritten(sign_by_comparing, graph(x, [4], "y = Sign (x)"), x, replaced=True)


@pytest.mark.parametrize(("side", "axes"), [(1, (1, 2, 3)), (3, (2, 3)), (7, (2, 3))])
def test_rounding_keeps_each_kernels_sum(side, axes):
    weights = np.random.default_rng(side).uniform(-100, 100, (8, 40, side, side)).astype(np.float32)
    whole = round_keeping_sums(weights)
    assert np.array_equal(whole, whole.round()) and np.abs(whole - weights).max() < 1
    assert np.abs((whole - weights).sum(axes)).max() < 0.501


@pytest.mark.parametrize(
    ("flags", "is_calibrated", "expected"),
    [("avx2 avx_vnni", True, "int8"), ("avx2", True, "fp16"), ("avx512_vnni", False, "fp16")],
)
def test_auto_takes_int8_only_for_a_calibrated_model_on_a_cpu_that_gains(monkeypatch, flags, is_calibrated, expected):
    monkeypatch.setattr(choose, "processor", lambda: Processor("any", flags))
    manifest = Manifest.load(model_folder(None)).model_copy(update={"calibrated": is_calibrated})
    assert choose.open_runtime(Settings(backend="cpu"), manifest).precision == expected


@pytest.fixture
def compiled(monkeypatch):
    """The name of each graph that is compiled from here on."""
    names, compile_stage = [], CpuRuntime.compile_stage
    monkeypatch.setattr(
        CpuRuntime, "compile_stage", lambda self, stage: names.append(stage.path.stem) or compile_stage(self, stage)
    )
    return names


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_second_start_takes_the_networks_from_the_cache(tiny_model, tmp_path, monkeypatch, compiled, precision):
    def start():
        compiled.clear()
        with Segmenter(Settings(model=tiny_model, backend="cpu", precision=precision)) as segmenter:
            return segmenter.segment(PICTURE).refined

    monkeypatch.setenv("FOVEANET_CACHE", str(tmp_path))
    first = start()
    (stored,) = tmp_path.glob("*/pen-*.blob")
    stored.write_bytes(stored.read_bytes()[:-9])
    assert np.array_equal(start(), first)
    assert {"pen", "coarse", "fovea", "perspective_crf"}.intersection(compiled) == {"pen"}


def test_stills_keep_their_latest_sizes_loaded_and_a_camera_only_its_own(tiny_model, compiled):
    def compiles(segment, width):
        compiled.clear()
        segment(PICTURE[:, :width], [Output.FOVEA])
        return "prepare" in compiled

    with Segmenter(Settings(model=tiny_model, backend="cpu")) as segmenter:
        stream = segmenter.stream()
        assert [compiles(stream.segment, width) for width in (50, 60, 60, 50)] == [True, True, False, True]
        assert all(compiles(segmenter.segment, 100 + extra) for extra in range(STILL_SIZES + 1))
        assert [compiles(segmenter.segment, width) for width in (101, 100)] == [False, True]
