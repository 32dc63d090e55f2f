import json
import re

import cv2
import numpy as np
import onnx
import pytest
import torch

from foveanet_ros import CameraModel, FoveaNetError, Observation, Output, Pose, Segmenter, Settings
from foveanet_ros.cli.main import main
from foveanet_ros.errors import ModelError
from foveanet_ros.importing.operators import TENSORRT_OPERATORS
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.runtime.cpu import CpuRuntime
from foveanet_ros.runtime.simplify import simplify
from foveanet_ros.sample import render
from foveanet_ros.sample.bag import write_bag
from tests.importing import networks
from tests.importing.networks import FORMS, HEIGHT, NAMES, WIDTH

PICTURE = render(40, WIDTH, HEIGHT, seed=2).image


def run_import(file, *options):
    """The exit status. The model is `model` beside the file."""
    (file.parent / "classes.txt").write_text("\n".join(NAMES))
    cv2.imwrite(str(file.parent / "picture.png"), PICTURE[..., ::-1])
    paths = {"classes": "classes.txt", "output": "model", "image": "picture.png"}
    return main(["import", str(file), *(f"--{key}={file.parent / name}" for key, name in paths.items()), *options])


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """`imported(form)` is that form's model folder."""
    folders = {}

    def model(form):
        if form not in folders:
            function, example, exporter, options = FORMS[form]
            file = networks.export(tmp_path_factory.mktemp(form) / "mine.onnx", function, example, **exporter)
            assert run_import(file, "--terms", "Ours alone.", *options) == 0
            folders[form] = file.parent / "model"
        return folders[form]

    return model


def open_model(folder):
    return Segmenter(Settings(model=folder, backend="cpu", precision="fp32"))


@pytest.mark.parametrize("form", FORMS)
def test_each_exporters_form_gives_the_networks_own_mask(imported, form, caplog):
    segmenter = open_model(imported(form))
    assert "WARNING" not in caplog.text
    picture = render(40, *segmenter.manifest.working_sizes[0], seed=2).image
    expected = networks.own_mask(picture)
    assert len(np.unique(expected)) == len(NAMES)
    assert (segmenter.stream().segment(picture, [Output.MASK], mode="fast").mask == expected).mean() > 0.995
    assert (Output.CONFIDENCE in segmenter.model.outputs) == (form != "bgr_bytes_to_ids")
    assert cv2.imread(str(imported(form) / "overlay.jpg")).shape == PICTURE.shape


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reaches_tensorrt_unchanged_in_meaning(imported, form):
    segmenter = open_model(imported(form))
    layout = segmenter.layout(WIDTH, HEIGHT)._replace(width=WIDTH, height=HEIGHT)
    stage = next(stage for step, stage in segmenter.plan(layout, "fast").stages.items() if step.graph == "network")
    plain, half = simplify(stage.to_onnx(), half=False), simplify(stage.to_onnx(), half=True)
    assert {node.op_type for node in half.graph.node} <= TENSORRT_OPERATORS
    assert (half.ir_version, half.opset_import[0].version) == (8, 17)
    image = networks.normalise(torch.from_numpy(PICTURE).permute(2, 0, 1)[None] / 255).contiguous().numpy()
    before, after = (segmenter.runtime.compile(model)(image)[0].argmax(1) for model in (stage.to_onnx(), plain))
    assert (before == after).mean() > 0.999

    trt = pytest.importorskip("tensorrt_rtx")
    builder = trt.Builder(trt.Logger(trt.Logger.ERROR))
    network = builder.create_network()
    parser = trt.OnnxParser(network, builder.logger)
    assert parser.parse(half.SerializeToString())
    assert tuple(network.get_output(0).shape) == stage.outputs[0][1].shape


def test_the_fovea_and_the_crf_work_at_any_camera_size_and_keep_the_mask(imported):
    segmenter, shot = open_model(imported("torchscript")), render(40, 333, 207, seed=2)
    result = segmenter.segment(shot.image, [Output.MASK, Output.REFINED, Output.FOVEA, Output.CONFIDENCE])
    one_pass = segmenter.stream().segment(shot.image, [Output.MASK], mode="fast").mask
    own = networks.own_mask(shot.image[:204, :332])
    first, second, third = ((mask[:204, :332] == own).mean() for mask in (one_pass, result.mask, result.refined))
    assert 0.8 < first < second
    assert third > 0.8
    assert not np.array_equal(result.mask, result.refined)


def test_a_calibration_draws_the_fovea_to_the_vanishing_point(imported):
    segmenter, camera = open_model(imported("torchscript")), CameraModel.pinhole(WIDTH, HEIGHT, 90)
    for pose in (Pose.mount(1.5, pitch=8, yaw=12), Pose.mount(1.5, pitch=-8, yaw=170)):
        ahead = np.sign(pose.rotation[0, 2]) * pose.rotation[0]
        fovea = segmenter.segment(Observation(PICTURE, camera=camera, pose=pose), [Output.FOVEA]).fovea
        centre = fovea.x + fovea.width / 2, fovea.y + fovea.height / 2
        assert centre == pytest.approx(camera.project([ahead])[0].tolist(), abs=6)


def test_the_benchmark_times_it_and_leaves_out_the_peer_that_it_lacks(imported, capsys):
    arguments = ["benchmark", f"--model={imported('torchscript')}", "--backend=cpu", "--sizes=160x104", "--seconds=0.1"]
    assert main([*arguments, "--mode=fast", "--no-refine", "--subjects", "api", "numpy"]) == 0
    assert "| network " in capsys.readouterr().out
    assert main([*arguments, "--subjects", "pytorch"]) == 1
    assert "no PyTorch form" in capsys.readouterr().err


def test_without_boxes_or_confidence_it_still_serves_the_grounds_topics(imported, tmp_path):
    drive = write_bag(tmp_path / "drive", 1, 320, 240)
    options = [f"--also={name}" for name in ("costmap", "scan", "points", "detections")]
    options += ["--model", str(imported("bgr_bytes_to_ids")), "--backend", "cpu", f"--cost={NAMES[0]}=0"]
    assert main(["segment", str(drive), "--output", str(tmp_path / "out"), *options]) == 0
    written = Bag(tmp_path / "out/bags/drive", ["/foveanet/camera/segmentation"]).topics
    assert {f"/foveanet/{name}" for name in ("costmap", "points", "camera/scan", "camera/detections")} <= set(written)


def test_it_carries_only_its_owners_terms_and_refuses_what_it_lacks(imported):
    folder = imported("bgr_bytes_to_ids")
    manifest = json.loads((folder / "manifest.json").read_text())
    assert manifest["terms"] == ["Ours alone."]
    assert "mine.onnx" in manifest["origin"][0]
    assert not list(folder.glob("*.safetensors"))
    with pytest.raises(FoveaNetError, match="mine has no output boxes, confidence"):
        open_model(folder).segment(PICTURE, [Output.MASK, Output.BOXES, Output.CONFIDENCE])
    with pytest.raises(ModelError, match="was imported"):
        FoveaNet.load(folder)


def test_it_segments_offline(imported, tmp_path):
    folder = imported("mmsegmentation")
    assert main(["segment", str(folder.parent / "picture.png"), f"--output={tmp_path}", f"--model={folder}"]) == 0
    mask = cv2.imread(str(tmp_path / "masks" / "picture.png"), cv2.IMREAD_UNCHANGED)
    assert (mask == open_model(folder).segment(PICTURE).refined).mean() > 0.98


def test_a_wrong_normalisation_is_named_with_the_right_one(tmp_path, caplog):
    file = networks.export(tmp_path / "mine.onnx", lambda network, x: network(networks.normalise(x / 255)))
    assert run_import(file) == 0
    assert "normalisation looks wrong" in caplog.text
    assert "with --range 255 --mean 0 --deviation 1." in caplog.text


PICTURE_IN = "(float[1,3,64,64] x) => (float[] y)"


@pytest.mark.parametrize(
    ("signature", "body", "options", "message"),
    [
        (PICTURE_IN, "y = Hardmax(x)", [], "it lacks Hardmax"),
        (PICTURE_IN, "y = mmdeploy.Warp(x)", [], "it lacks mmdeploy.Warp"),
        (PICTURE_IN, "y, i = MaxPool<kernel_shape=[2,2]>(x)", [], "MaxPool with indices"),
        (PICTURE_IN, "y = Relu(x)", [], "it has 3 classes. --classes lists 4"),
        (PICTURE_IN, "y = GlobalAveragePool(x)", [], "neither a map of ids nor"),
        (PICTURE_IN, "y = Log(x)", [], "NaN"),
        (PICTURE_IN, "y = Relu(x)", ["--mean", "1"], "both --mean and --deviation"),
        (PICTURE_IN, "y = Relu(x)", ["--mean", "1", "2", "--deviation", "1"], "one number, or three"),
        (PICTURE_IN, "y = Relu(x)", ["--size", "96x96"], "contradicts"),
        (PICTURE_IN, "y = Relu(x)", ["--output-name", "z"], "no output 'z', only 'y'"),
        ("(float[1,3,64,64] x) => (float[] y, float[] z)", "y = Relu(x) z = Abs(x)", [], "'y', 'z'.*--output-name"),
        ("(float[1,3,64,64] x, float[1] w) => (float[] y)", "y = Add(x, w)", [], "inputs 'x', 'w'"),
        ("(float[N,A,B,C] x) => (float[] y)", "y = Relu(x)", [], "--layout"),
        ("(float[1,3,64,W] x) => (float[] y)", "y = Relu(x)", [], "--size"),
        ("(float[8,3,64,64] x) => (float[] y)", "y = Relu(x)", [], "batch of 1"),
        ("(float[1,3,9000,9000] x) => (float[] y)", "y = Relu(x)", [], "to 4096 pixels"),
        ("(uint8[1,64,64,3] x) => (float[] y)", "y = Cast<to=1>(x)", ["--range", "1"], "as they are"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named_and_nothing_is_written(
    tmp_path, capsys, signature, body, options, message
):
    assert run_import(networks.from_text(tmp_path / "mine.onnx", signature, body), *options) == 1
    assert re.search(message, capsys.readouterr().err)
    assert not (tmp_path / "model" / "manifest.json").exists()


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", b"PK\x03\x04" + bytes(99)])
def test_a_file_that_is_no_network_is_named(tmp_path, capsys, content):
    (tmp_path / "mine.onnx").write_bytes(content)
    assert run_import(tmp_path / "mine.onnx") == 1
    assert "mine.onnx" in capsys.readouterr().err


REVERSE = (
    "first = Constant<value_ints=[-1]>() last = Constant<value_ints=[-9]>() y = Slice(x, first, last, first, first)"
)
SHIFT = "pads = Constant<value_ints=[0,1,0,-1]>() y = Pad(x, pads)"
BY_SIZE = """side = Shape<start=1>(x) three = Constant<value_ints=[3]>() wide = Equal(side, three)
    y = If(wide) <then_branch = a () => (float[1,3] p) { p = Neg(x) },
                  else_branch = b () => (float[1,3] q) { q = Abs(x) }>"""


@pytest.mark.parametrize(("body", "expected"), [(REVERSE, [3, 2, 1]), (SHIFT, [0, 1, 2]), (BY_SIZE, [-1, -2, -3])])
def test_simplifying_keeps_what_only_looks_idle(tmp_path, body, expected):
    model = onnx.load(networks.from_text(tmp_path / "graph.onnx", "(float[1,3] x) => (float[1,3] y)", body))
    compiled = CpuRuntime("fp32").compile(simplify(model, half=False))
    assert compiled(np.array([[1, 2, 3]], np.float32))[0].tolist() == [expected]
