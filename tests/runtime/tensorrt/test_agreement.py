"""The bounds: honest arithmetic passes, and real mistakes fail."""

import numpy as np
import pytest

from foveanet_ros import Segmenter, Settings
from foveanet_ros.runtime.tensorrt.agreement import BOUNDS, agreement
from foveanet_ros.runtime.tensorrt.check_inputs import constant_inputs, frame_inputs
from foveanet_ros.runtime.tensorrt.reference import Reference
from tests.runtime.tensorrt import toy


@pytest.fixture(scope="module")
def shipped(tiny_model):
    """The accurate mode's plan, and its tensors on two frames."""
    segmenter = Segmenter(Settings(model=tiny_model, backend="cpu", precision="fp32"))
    plan = segmenter.plan(segmenter.layout(160, 120), "accurate")
    requests = (frozenset({"image", "heat", "window", "zoomed", "coarse_logits", "features", "mask"}),)
    program, frames = segmenter.runtime.program(plan, constant_inputs(plan)), []
    program.load(requests)
    for inputs in frame_inputs(plan, []):
        for name, values in inputs.items():
            program.inputs[name][:] = values
        (arrays,) = program.run(requests)
        frames.append(constant_inputs(plan) | inputs | {name: array.copy() for name, array in arrays.items()})
    return plan, frames


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("name", ["image", "coarse_logits", "features"])
def test_a_swapped_channel_fails_under_every_bound(shipped, name, precision):
    _, (tensors, *_) = shipped
    swapped, bounds = tensors[name].copy(), BOUNDS[precision]
    swapped[:, [0, 2]] = swapped[:, [2, 0]]
    is_network = name != "image"
    bounds = bounds if is_network else BOUNDS["fp32"]
    assert agreement(swapped, tensors[name], bounds.tolerance) < bounds.least_agreement


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("name", ["heat", "coarse_logits", "features", "mask"])
def test_a_stale_buffer_fails_under_every_bound(shipped, name, precision):
    _, (earlier, later, *_) = shipped
    bounds = BOUNDS["fp32" if name == "mask" else precision]
    assert agreement(earlier[name], later[name], bounds.tolerance) < bounds.least_agreement


def test_a_window_that_is_one_place_off_fails(shipped):
    plan, (tensors, *_) = shipped
    step = next(step for step in plan.steps if step.outputs == ("window",))
    reference, inputs = Reference(plan.stages[step], "fp32"), [tensors[name] for name in step.inputs]
    assert reference.agreement(inputs, [tensors["window"]]) == [1]
    assert reference.agreement(inputs, [tensors["window"] + np.float32([1 / 128, 0, 0])]) == [0]


@pytest.mark.parametrize("seed", range(4))
def test_ties_may_fall_either_way_and_nothing_else_may(plan, seed):
    rng, reference = np.random.default_rng(seed), Reference(toy.stage_of(plan, "rank"), "fp32")
    scores = -rng.uniform(1, 2, (1, 3, toy.HEIGHT, toy.WIDTH)).astype(np.float32)
    first, *tied = rng.permutation(scores.size)[:12].tolist()
    scores.flat[first], scores.flat[tied] = 5, seed % 2  # Ties at zero, and at one.

    def share(*places):
        return reference.agreement([scores], [np.float32([[(scores.flat[place], place) for place in places]])])[0]

    assert share(first, *tied[:3]) == share(first, *tied[-3:]) == 1
    assert share(tied[0], first, *tied[1:3]) < BOUNDS["fp32"].least_agreement


def test_one_overflow_fails_but_one_that_the_cpu_shares_does_not():
    expected = np.ones((1, 1, 100, 100), np.float32)
    found = expected.copy()
    found[0, 0, 0, 0] = np.inf
    assert not agreement(found, expected, 0.1) > 0
    assert agreement(found, found, 0.1) == 1


@pytest.mark.emulated
@pytest.mark.parametrize("tensorrt_version", ["8.6.1"])
@pytest.mark.parametrize(("mode", "precision"), [("fast", "fp16"), ("accurate", "int8")])
def test_honest_rounding_passes(emulator, tiny_model, mode, precision):
    emulator.set(rounding=True)
    with Segmenter(Settings(model=tiny_model, backend="tensorrt", precision=precision)) as segmenter:
        plan = segmenter.plan(segmenter.layout(160, 120), mode)
        reports = segmenter.runtime.verify(plan, ["scores", "boxes"], [])
    print(reports)
    assert all(report.passed for report in reports)
    assert {report.precision for report in reports if plan.stages[report.step].is_network} == {precision}
