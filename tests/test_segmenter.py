import json
import shutil
import subprocess
import sys
import weakref
from importlib.util import find_spec

import numpy as np
import pytest

from foveanet_ros import IGNORED, FoveaNetError, Frame, Output, Segmenter, Settings
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.errors import BackendError, FrameError, ModelError
from foveanet_ros.layout import Layout
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.runtime.cpu import CpuProgram
from foveanet_ros.sample import Label, render

both_modes = pytest.mark.parametrize("mode", ["accurate", "fast"])
PICTURE = render(0, 200, 150).image


@pytest.fixture(scope="module")
def tiny(tiny_model):
    with Segmenter(Settings(model=tiny_model, backend="cpu")) as segmenter:
        yield segmenter


@both_modes
def test_the_shipped_model_parses_the_sample_drive(mode):
    shot = render(30)
    result = Segmenter(Settings(backend="cpu", mode=mode)).segment(shot.image, [*Output][:6])
    known = shot.labels != Label.OBSTACLE  # The crate has a test of its own.
    assert min((mask == shot.labels)[known].mean() for mask in (result.mask, result.refined)) > 0.93
    (x, y), fovea = shot.vanishing_point, result.fovea
    assert fovea.x < x < fovea.x + fovea.width
    assert fovea.y < y < fovea.y + fovea.height
    inside = result.heatmap[fovea.y : fovea.y + fovea.height, fovea.x : fovea.x + fovea.width]
    assert inside.mean() == pytest.approx(fovea.score, rel=0.03)
    right = result.mask == shot.labels
    assert result.confidence[right].mean() > result.confidence[~right].mean() + 20
    if mode == "accurate":
        box = result.boxes[0]
        inside = shot.labels[int(box.y) : int(box.y + box.height), int(box.x) : int(box.x + box.width)]
        assert (inside == box.class_id).mean() > 0.3


@pytest.mark.parametrize("seed", range(6))
def test_any_size_gives_masks_of_that_size_and_a_fovea_inside(tiny, seed):
    rng = np.random.default_rng(seed)
    width, height = [(1, 1), (8192, 1), (2, 3000)][seed] if seed < 3 else rng.integers(1, 2500, 2).tolist()
    stream, pixels = tiny.stream(), rng.integers(0, 256, (height, width, 3), np.uint8)
    result = stream.segment(pixels, [*Output][:6], mode=["accurate", "fast"][seed % 2])
    assert {x.shape for x in (result.mask, result.refined, result.heatmap, result.confidence)} == {(height, width)}
    assert result.refined.max() < 12
    assert 0 <= result.fovea.x <= width - result.fovea.width
    assert 0 <= result.fovea.y <= height - result.fovea.height


@pytest.mark.parametrize("seed", range(20))
def test_a_frame_fills_its_working_size_without_stretching(seed):
    width, height = np.random.default_rng(seed).integers(300, 4600, 2).tolist()
    layout = Layout.fit(width, height, Manifest.load(model_folder(None)).working_sizes)
    assert min(layout.width - layout.content_width, layout.height - layout.content_height) == 0
    scale = min(layout.width / width, layout.height / height)
    assert (layout.content_width, layout.content_height) == pytest.approx((width * scale, height * scale), abs=4)


def test_only_what_is_asked_for_is_computed(tiny):
    stream = tiny.stream()
    assert list(stream.profile(PICTURE, [Output.MASK], mode="fast")) == ["prepare", "enet", "obstacles_fast", "mask"]
    assert list(stream.profile(PICTURE, [Output.FOVEA])) == ["prepare", "pen", "locate"]
    result = stream.segment(PICTURE, [Output.BOXES], mode="fast")
    assert (result.mask, result.refined, result.boxes) == (None, None, None)


@both_modes
def test_the_mask_comes_first_and_results_are_the_callers_to_keep(tiny, mode):
    early, stream = [], tiny.stream()
    result = stream.segment(PICTURE, mode=mode, on_mask=early.append)
    stream.segment(255 - PICTURE, mode=mode)
    alone = tiny.stream().segment(Frame.from_bgr(PICTURE[..., ::-1]), mode=mode)
    assert [(one.refined, one.fovea) for one in early] == [(None, alone.fovea)]
    assert np.array_equal(early[0].mask, alone.mask)
    assert np.array_equal(result.refined, alone.refined)


def test_unrelated_images_do_not_affect_each_other(tiny):
    first = tiny.segment(PICTURE).fovea
    tiny.segment(PICTURE[::-1, ::-1])
    assert tiny.segment(PICTURE).fovea == first


@both_modes
def test_the_ego_mask_is_ignored_and_repels_the_fovea(tiny, mode):
    ego = np.zeros((2, 2), np.uint8)
    ego[:, 0] = 1
    result = tiny.stream(ego).segment(PICTURE, mode=mode)
    for mask in result.mask, result.refined:
        assert (mask[:, :100] == IGNORED).all()
        assert (mask[:, 100:] != IGNORED).all()
    assert result.fovea.x >= 90


def test_a_runtime_fault_gives_no_result_and_the_next_frame_works(tiny, monkeypatch):
    stream = tiny.stream()
    expected = stream.segment(PICTURE).mask

    def fail(*_):
        raise BackendError("out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(CpuProgram, "_run", fail)
        with pytest.raises(BackendError):
            stream.segment(255 - PICTURE, on_mask=pytest.fail)
    assert np.array_equal(stream.segment(PICTURE).mask, expected)


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (PICTURE / 255, "float64"),
        (PICTURE[..., 0], r"\(150, 200\)"),
        (PICTURE[:0], "empty"),
        (np.broadcast_to(PICTURE[:1, :1], (9000, 9000, 3)), "over the limit"),
        (None, "NoneType"),
    ],
)
def test_unusable_pixels_are_refused_by_name(tiny, pixels, message):
    with pytest.raises(FrameError, match=message):
        tiny.segment(pixels)


def flip_a_bit(path):
    stored = bytearray(path.read_bytes())
    stored[len(stored) // 2] ^= 1
    path.write_bytes(stored)


def one_mode(step):
    return {"accurate": {"steps": [step], "outputs": {}}}


def edit_manifest(folder, **fields):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "No model in"),
        (lambda folder: (folder / "pen.onnx").unlink(), r"pen\.onnx"),
        (lambda folder: (folder / "pen.onnx").write_text("version https://git-lfs"), r"pen\.onnx"),
        (lambda folder: (folder / "enet.safetensors").write_bytes(b"1234"), "enet.safetensors is cut short"),
        (lambda folder: flip_a_bit(folder / "fcn.safetensors"), "fcn.safetensors is damaged"),
        (lambda folder: shutil.copy(folder / "zoom.onnx", folder / "pen.onnx"), "pen.onnx is damaged or from another"),
        (lambda folder: edit_manifest(folder, modes={}), "no graphs.*foveanet export"),
        (lambda folder: edit_manifest(folder, modes=one_mode(["mask", ["scores"], ["mask"]])), "no earlier step"),
        (lambda folder: edit_manifest(folder, modes=one_mode(["mask", ["ego"], ["mask"]])), "do not fit the steps"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "not a valid manifest"),
        (lambda folder: edit_manifest(folder, format_version=3), "Upgrade"),
        (lambda folder: edit_manifest(folder, mean=[float("nan"), 0, 0]), "mean.0: .* finite"),
        (lambda folder: edit_manifest(folder, working_sizes=[[100, 96]]), "multiple of 24"),
        (
            lambda folder: edit_manifest(
                folder,
                heads=[],
                hierarchy=[],
                classes=[{"name": name, "category": "a", "color": [0, 0, 0]} for name in "ab"],
            ),
            "lists 2 classes, but its graphs have 11",
        ),
    ],
)
def test_a_damaged_model_is_named(tiny_model, tmp_path, damage, message):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    damage(folder)
    with pytest.raises(ModelError, match=message):
        Segmenter(Settings(model=folder, backend="cpu"))


def test_a_segmenter_is_freed_as_soon_as_it_is_dropped(tiny_model):
    segmenter = Segmenter(Settings(model=tiny_model, backend="cpu", mode="fast"))
    segmenter.segment(PICTURE)
    runtime = weakref.ref(segmenter.runtime)
    del segmenter
    assert runtime() is None


def test_a_wrong_setting_is_named():
    with pytest.raises(FoveaNetError, match=r"mode: .*'accurate', 'fast' or 'auto'.*'quick'"):
        Settings(mode="quick")


@pytest.mark.skipif(find_spec("pycuda") is not None, reason="needs a machine without PyCUDA")
def test_without_tensorrt_auto_warns_and_tensorrt_fails(caplog):
    assert Segmenter().backend == "cpu"
    assert "RUNNING ON THE CPU" in caplog.text
    with pytest.raises(BackendError, match=r"TensorRT is not available.*pip install"):
        Segmenter(Settings(backend="tensorrt"))


def test_segmenting_loads_no_pytorch_no_ros_and_no_telemetry(tiny_model):
    program = f"""
import sys, numpy, foveanet_ros as f
f.Segmenter(f.Settings(model={str(tiny_model)!r}, backend="cpu")).segment(numpy.zeros((9, 9, 3), "uint8"))
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "openvino" in loaded
    assert not {"torch", "rclpy", "openvino_telemetry"} & set(loaded)


@pytest.mark.parametrize("seed", range(20))
def test_a_frame_is_copied_exactly_whatever_its_strides(seed):
    rng = np.random.default_rng(seed)
    whole = rng.integers(0, 256, (*rng.choice([1, 2, 4, 7, 700], 2), 4), np.uint8)
    pixels = whole[:: rng.choice([1, -1, 2]), :: rng.choice([1, -1, 2]), :3]
    out = np.empty(pixels.shape, np.uint8)
    Frame(pixels).rgb(out)
    assert np.array_equal(out, pixels)


def test_the_fovea_is_free_again_after_an_aim(tiny):
    stream = tiny.stream()
    free, aimed = stream.segment(PICTURE).fovea, stream.segment(PICTURE, aim=(0, 0)).fovea
    assert (aimed.x, aimed.y) == (0, 0)
    assert stream.segment(PICTURE).fovea == free


@both_modes
@pytest.mark.data
def test_refining_improves_kitti_val(data, mode):
    segmenter = Segmenter(Settings(backend="cpu", mode=mode))
    frames, counts = DataSet(data / "kitti", "val", segmenter.manifest.classes), np.zeros((2, 12 * 12))
    for sample in (frames[index] for index in range(len(frames))):
        result, known = segmenter.segment(sample.image), sample.labels < 11
        for row, mask in zip(counts, (result.mask, result.refined), strict=True):
            row += np.bincount(sample.labels[known] * 12 + mask[known], minlength=12 * 12)
    raw, refined = (
        100 * np.mean(c.diagonal()[:11] / (c.sum(0) + c.sum(1) - c.diagonal())[:11]) for c in counts.reshape(2, 12, 12)
    )
    assert refined > raw > {"accurate": 69, "fast": 61.5}[mode]
