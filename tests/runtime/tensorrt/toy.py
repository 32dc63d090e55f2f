"""A pipeline that is not FoveaNet's and builds in milliseconds: twin networks in two lanes, ids and a table."""

from contextlib import closing

import numpy as np
import onnx

from foveanet_ros.layout import Layout
from foveanet_ros.pipeline import Step
from foveanet_ros.runtime.cpu import CpuRuntime
from foveanet_ros.runtime.graph import IS_NETWORK, Graph
from foveanet_ros.runtime.plan import Plan
from foveanet_ros.runtime.tensorrt.device import open_device
from foveanet_ros.runtime.tensorrt.runtime import TensorRTRuntime

WIDTH, HEIGHT = 32, 24
MAP = f"float[1, 3, {HEIGHT}, {WIDTH}]"
STEPS = (
    Step("convert", ("frame",), ("colours",)),
    Step("left", ("colours",), ("left_scores",)),
    Step("right", ("colours",), ("right_scores",), lane=1),
    Step("rank", ("right_scores",), ("best",), lane=1),
    Step("decide", ("left_scores", "right_scores", "ego"), ("ids",)),
)
REQUESTS = (frozenset({"ids", "best"}),)
GRAPHS = {
    "convert": f"""(uint8[1, {HEIGHT}, {WIDTH}, 3] frame) => ({MAP} colours) <float middle = {{128}}> {{
        wide = Cast <to = 1> (frame)
        centred = Sub (wide, middle)
        colours = Transpose <perm = [0, 3, 1, 2]> (centred) }}""",
    "left": f"({MAP} x) => ({MAP} left_scores) {{ left_scores = Conv <pads = [1, 1, 1, 1]> (x, kernel) }}",
    "right": f"({MAP} x) => ({MAP} right_scores) {{ right_scores = Conv <pads = [1, 1, 1, 1]> (x, kernel) }}",
    "rank": f"""({MAP} x) => (float[1, 4, 2] best) <int64[1] k = {{4}}, int64[1] last = {{2}}> {{
        flat = Flatten (x)
        values, indices = TopK (flat, k)
        places = Cast <to = 1> (indices)
        value_column = Unsqueeze (values, last)
        place_column = Unsqueeze (places, last)
        best = Concat <axis = 2> (value_column, place_column) }}""",
    "decide": f"""({MAP} a, {MAP} b, uint8[1, 1, {HEIGHT}, {WIDTH}] ego) => (uint8[1, 1, {HEIGHT}, {WIDTH}] ids) {{
        sum = Add (a, b)
        winner = ArgMax <axis = 1> (sum)
        wide_winner = Cast <to = 1> (winner)
        wide_ego = Cast <to = 1> (ego)
        covered = Max (wide_winner, wide_ego)
        ids = Cast <to = 2> (covered) }}""",
}
EGO = {"ego": np.zeros((1, 1, HEIGHT, WIDTH), np.uint8)}


def write_plan(folder, seed=0):
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(seed)
    for name, text in GRAPHS.items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {name} {text}')
        if "kernel" in text:
            kernel = rng.integers(-4, 5, (3, 3, 3, 3)).astype(np.float32)  # So that FP16 holds it exactly.
            model.graph.initializer.append(onnx.numpy_helper.from_array(kernel, "kernel"))
            onnx.helper.set_model_props(model, {IS_NETWORK: "true"})
        onnx.save(model, folder / f"{name}.onnx")
    graphs = {name: Graph(folder / f"{name}.onnx") for name in GRAPHS}
    return Plan(STEPS, graphs, Layout.fit(WIDTH, HEIGHT, [(WIDTH, HEIGHT)]))


def stage_of(plan, graph):
    return next(stage for step, stage in plan.stages.items() if step.graph == graph)


def gpu_runtime(precision="fp16"):
    return TensorRTRuntime(open_device(), precision)


def loaded(runtime, plan, requests=REQUESTS):
    program = runtime.program(plan, EGO)
    program.load(requests)
    return program


def ids_of(program, seed=0, requests=REQUESTS):
    program.inputs["frame"][:] = np.random.default_rng(seed).integers(0, 256, (1, HEIGHT, WIDTH, 3))
    *_, arrays = program.run(requests)
    return arrays["ids"].copy()


def right_ids(plan, seed=0):
    return ids_of(loaded(CpuRuntime("fp32"), plan), seed)


def assert_works(plan):
    """A start on the emulated GPU gives the CPU's ids."""
    with closing(gpu_runtime()) as runtime, closing(loaded(runtime, plan)) as program:
        np.testing.assert_array_equal(ids_of(program), right_ids(plan))
