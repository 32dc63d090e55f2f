"""The shipped graphs, as TensorRT gets them."""

import onnx
import pytest

from foveanet_ros import Output, Segmenter, Settings
from foveanet_ros.manifest import model_folder
from foveanet_ros.pipeline import STEPS
from foveanet_ros.runtime.builder import Order, build
from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.simplify import simplify
from foveanet_ros.sample import render

# All are in the operator table of onnx-tensorrt's 8.6 release, and none needs a plugin.
TENSORRT_8_6 = set(
    """Abs Add And ArgMax AveragePool Cast Clip Concat Conv ConvTranspose Div Exp Expand Flatten Floor Gather
    GatherElements Greater GreaterOrEqual GridSample Identity Less Log MatMul Max MaxPool Min Mul Neg PRelu Pad
    Reciprocal ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Resize Sigmoid Sign Slice Softmax Split Sqrt Sub
    TopK Transpose Unsqueeze Where""".split()  # noqa: SIM905
)
GRAPHS = sorted({step.graph for steps in STEPS.values() for step in steps})


@pytest.fixture(scope="module")
def stages():
    """At a camera size that needs scaling and padding."""
    segmenter = Segmenter(Settings(backend="cpu"))
    plans = [segmenter.plan(segmenter.layout(2900, 1800), mode) for mode in STEPS]
    return {step.graph: stage for plan in plans for step, stage in plan.stages.items()}


@pytest.mark.parametrize("name", GRAPHS)
def test_each_graph_keeps_to_what_tensorrt_8_6_takes(stages, name):
    model = simplify(stages[name].to_onnx(), stages[name].is_network)
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [(opset.domain, opset.version) for opset in model.opset_import]) == (8, [("", 17)])
    assert {node.op_type for node in model.graph.node} <= TENSORRT_8_6
    assert all(len(node.output) == 1 for node in model.graph.node if node.op_type == "MaxPool")


@pytest.mark.filterwarnings("ignore:.*Timing cache operations are no-ops")
@pytest.mark.parametrize("name", GRAPHS)
def test_each_graph_builds_without_a_gpu(stages, name):
    trt = pytest.importorskip("tensorrt_rtx")
    engine, _ = build(Order(trt.__name__, stages[name], stages[name].is_network, 0, b""))
    assert all(port.encode() in engine for port, _ in stages[name].outputs)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("mode", STEPS)
def test_simplified_graphs_give_the_same_masks(tiny_model, monkeypatch, mode, half):
    def segment():
        settings = Settings(model=tiny_model, backend="cpu", precision="fp32", mode=mode)
        return Segmenter(settings).segment(render(0, 250, 160).image, [Output.MASK, Output.REFINED])

    expected, to_onnx = segment(), Stage.to_onnx
    monkeypatch.setattr(Stage, "to_onnx", lambda stage: simplify(to_onnx(stage), half and stage.is_network))
    result, least = segment(), 0.995 if half else 0.9995
    assert (result.mask == expected.mask).mean() >= least
    assert (result.refined == expected.refined).mean() >= least


def test_the_model_folder_holds_each_weight_once_in_under_32_mb():
    folder = model_folder(None)
    assert sum(path.stat().st_size for path in folder.iterdir()) < 32e6
    assert sorted(path.stem for path in folder.glob("*.onnx")) == GRAPHS
    assert all(path.stat().st_size < 300e3 for path in folder.glob("*.onnx"))
    onnx.checker.check_model(onnx.load(folder / "fovea.onnx"))
