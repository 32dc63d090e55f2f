"""The shipped graphs, as TensorRT gets them."""

import numpy as np
import onnx
import pytest

from foveanet_ros import Output, Segmenter, Settings
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.simplify import simplify
from foveanet_ros.runtime.tensorrt.build import BuildOptions, build_engine, for_tensorrt
from foveanet_ros.runtime.tensorrt.library import TensorRTLibrary
from foveanet_ros.sample import render

# All are in the operator table of onnx-tensorrt's 8.6 release, and none needs a plugin.
TENSORRT_8_6 = set(
    """Abs Add And ArgMax AveragePool Cast Clip Concat Conv ConvTranspose DequantizeLinear Div Exp Expand Flatten
    Floor Gather GatherElements Greater GreaterOrEqual GridSample Identity Less Log MatMul Max MaxPool Min Mul Neg
    PRelu Pad QuantizeLinear Reciprocal ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Resize Sigmoid Sign
    Slice Softmax Split Sqrt Sub TopK Transpose Unsqueeze Where
    DepthToSpace Erf LayerNormalization Squeeze""".split()  # noqa: SIM905
)
MODES = Manifest.load(model_folder(None)).modes
GRAPHS = sorted({step.graph for mode in MODES.values() for step in mode.steps})
QUANTISED = ["coarse", "detector", "fovea", "pen"]
each_engine = pytest.mark.parametrize(
    ("name", "precision"), [(name, "fp16") for name in GRAPHS] + [(name, "int8") for name in QUANTISED]
)


@pytest.fixture(scope="module")
def stages():
    """At a camera size that needs scaling and padding."""
    segmenter = Segmenter(Settings(backend="cpu"))
    plans = [segmenter.plan(segmenter.layout(2900, 1800), mode) for mode in MODES]
    return {step.graph: stage for plan in plans for step, stage in plan.stages.items()}


@pytest.fixture(scope="module")
def rtx():
    """TensorRT for RTX, which builds without a GPU."""
    return TensorRTLibrary(pytest.importorskip("tensorrt_rtx"))


@each_engine
def test_each_graph_keeps_to_what_tensorrt_8_6_takes(stages, name, precision):
    model = for_tensorrt(stages[name], stages[name].precision(precision))
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [(opset.domain, opset.version) for opset in model.opset_import]) == (8, [("", 17)])
    assert {node.op_type for node in model.graph.node} <= TENSORRT_8_6
    assert all(len(node.output) == 1 for node in model.graph.node if node.op_type == "MaxPool")


@pytest.mark.filterwarnings("ignore:.*Timing cache operations are no-ops")
@each_engine
def test_each_graph_builds_without_a_gpu_and_its_ports_fit_their_buffers(stages, rtx, name, precision, monkeypatch):
    stage, networks, real_parser = stages[name], [], rtx.trt.OnnxParser
    monkeypatch.setattr(rtx.trt, "OnnxParser", lambda *given: networks.append(given[0]) or real_parser(*given))
    precision = stage.precision(precision)
    assert build_engine(rtx, for_tensorrt(stage, precision), BuildOptions(precision, level=0)).engine

    def described(ports):
        return tuple((port.name, (tuple(port.shape), np.dtype(rtx.trt.nptype(port.dtype)).name)) for port in ports)

    (network,) = networks
    assert described(map(network.get_input, range(network.num_inputs))) == stage.inputs
    assert described(map(network.get_output, range(network.num_outputs))) == stage.outputs


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_simplified_graphs_give_the_same_masks(tiny_robust_model, monkeypatch, tmp_path, mode, half):
    def segment():
        settings = Settings(model=tiny_robust_model, backend="cpu", precision="fp32", mode=mode)
        return Segmenter(settings).segment(render(0, 250, 160).image, [Output.MASK, Output.REFINED])

    expected, to_onnx = segment(), Stage.to_onnx
    monkeypatch.setenv("FOVEANET_CACHE", str(tmp_path))  # Or the first graphs would come back from it.
    monkeypatch.setattr(Stage, "to_onnx", lambda stage: simplify(to_onnx(stage), half and stage.is_network))
    result, least = segment(), 0.995 if half else 0.9995
    assert (result.mask == expected.mask).mean() >= least
    assert (result.refined == expected.refined).mean() >= least


def test_int8_reaches_every_convolution_of_the_accurate_networks(stages):
    assert sorted(name for name, stage in stages.items() if stage.precision("int8") == "int8") == QUANTISED
    assert stages["enet"].precision("int8") == "fp16"
    for name in QUANTISED:
        nodes = for_tensorrt(stages[name], "int8").graph.node
        rounded = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
        assert all(set(node.input[:2]) <= rounded for node in nodes if node.op_type == "Conv")


def test_int8_gives_nearly_the_same_masks():
    picture = render(100, 640, 360, seed=3).image
    exact, rounded = (Segmenter(Settings(backend="cpu", precision=p)).segment(picture) for p in ("fp32", "int8"))
    assert 0.98 < (rounded.refined == exact.refined).mean() < 1


def test_the_model_folder_holds_each_weight_once_in_under_32_mb():
    folder = model_folder(None)
    assert sum(path.stat().st_size for path in folder.iterdir()) < 32e6
    assert sorted(path.stem for path in folder.glob("*.onnx")) == GRAPHS
    assert all(path.stat().st_size < 300e3 for path in folder.glob("*.onnx"))
    onnx.checker.check_model(onnx.load(folder / "fovea.onnx"))
