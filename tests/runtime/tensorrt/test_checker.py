"""No engine runs before it has agreed with the CPU."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from foveanet_ros.errors import BackendError, DeviceLostError
from foveanet_ros.runtime.tensorrt.check import run_check
from foveanet_ros.runtime.tensorrt.checker import EngineRefusedError
from foveanet_ros.runtime.tensorrt.children import ChildProcesses
from tests.emulator.fixtures import own_gpu
from tests.runtime.tensorrt.toy import REQUESTS, assert_works, gpu_runtime, loaded, stage_of

pytestmark = pytest.mark.emulated
on_one_version = pytest.mark.parametrize("tensorrt_version", ["10.3.0"])


def checks(emulator):
    return sum(call[0] == "run_check" for call in emulator.calls)


def engine_files(emulator):
    return {path.name: path.read_bytes() for path in emulator.cache.rglob("*.engine")}


def test_the_first_start_checks_and_later_ones_pay_nothing(emulator, plan):
    assert_works(plan)
    assert (len(emulator.builds()), checks(emulator)) == (5, 1)
    emulator.restart()
    assert_works(plan)
    assert not emulator.calls


def test_a_new_driver_checks_again_and_builds_nothing(emulator, plan):
    assert_works(plan)
    emulator.restart(driver=13000)
    assert_works(plan)
    assert (emulator.builds(), checks(emulator)) == ([], 1)


def test_two_nodes_at_once_build_and_check_once(emulator, plan):
    runtimes = [gpu_runtime(), gpu_runtime()]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda runtime: runtime.build({plan: REQUESTS[0]}), runtimes))
    assert (len(emulator.builds()), checks(emulator)) == (5, 1)


@pytest.mark.parametrize("kind", ["swap", "shift", "stale", "overflow", "unbuildable"])
def test_a_stage_that_fails_in_half_precision_runs_in_fp32(emulator, plan, caplog, kind):
    emulator.spoil("right_scores", kind, "fp16")
    assert_works(plan)
    assert emulator.builds().count(("right", "fp32")) == 1
    assert len(emulator.builds()) == 6  # Not the steps that read its wrong numbers.
    emulator.restart()
    caplog.clear()
    assert_works(plan)
    assert not emulator.calls
    assert "right-32x24 runs in fp32" in caplog.text


@pytest.mark.parametrize(
    ("output", "stage", "kind"),
    [
        ("colours", "convert", "swap"),
        ("left_scores", "left", "shift"),
        ("best", "rank", "stale"),
        ("ids", "decide", "stale"),
    ],
)
def test_a_stage_that_is_wrong_in_fp32_too_is_refused_at_every_start(emulator, plan, output, stage, kind):
    emulator.spoil(output, kind)
    refusal = rf"{stage}-32x24 is refused.*fp32.*`{output}`.*TensorRT {emulator.version}"
    with pytest.raises(EngineRefusedError, match=refusal):
        loaded(gpu_runtime(), plan)
    emulator.restart()
    with pytest.raises(EngineRefusedError, match=refusal):
        loaded(gpu_runtime(), plan)
    assert not emulator.calls


def test_verifying_lifts_a_refusal_that_no_longer_holds(emulator, plan):
    emulator.spoil("ids", "shift")
    with pytest.raises(EngineRefusedError):
        loaded(gpu_runtime(), plan)
    emulator.restart(faults=[])
    assert all(report.passed for report in gpu_runtime().verify(plan, REQUESTS[0], []))
    assert_works(plan)


@pytest.mark.parametrize(("output", "stage"), [("left_scores", "left"), ("right_scores", "right")])
def test_the_stage_behind_an_illegal_address_is_found(emulator, plan, monkeypatch, output, stage):
    def as_in_a_child(children, function, *arguments):
        with own_gpu() if function is run_check else nullcontext():
            return in_this_process(children, function, *arguments)

    emulator.spoil(output, "illegal address", "fp16")
    in_this_process = ChildProcesses.call
    monkeypatch.setattr(ChildProcesses, "call", as_in_a_child)
    assert_works(plan)
    assert emulator.builds()[5:] == [(stage, "fp32")]


@on_one_version
def test_an_engine_that_crashes_ends_only_a_child_and_is_refused_until_the_next_start(emulator, plan):
    emulator.spoil("colours", "segfault")
    runtime = gpu_runtime()
    runtime._builder.build(plan.stages.values())
    emulator.use_children(real=True)
    for _ in range(2):
        with pytest.raises(EngineRefusedError, match=r"convert-32x24 is refused.*fails to run.*Segmentation fault"):
            runtime.build({plan: ["colours"]})
    assert checks(emulator) == 2
    emulator.restart(faults=[])
    assert not gpu_runtime().store.read(stage_of(plan, "convert")).refusal


@pytest.mark.parametrize(
    ("error", "kind"), [("out of memory", BackendError), ("an illegal memory access was encountered", DeviceLostError)]
)
def test_a_cuda_error_while_loading_costs_no_engine(emulator, plan, error, kind):
    assert_works(plan)
    before = engine_files(emulator)
    emulator.restart(load_error=error)
    with pytest.raises(kind, match=error):
        loaded(gpu_runtime(), plan)
    assert not emulator.calls
    assert engine_files(emulator) == before


def test_an_engine_stays_until_its_replacement_loads(emulator, plan):
    assert_works(plan)
    before = engine_files(emulator)
    emulator.restart(load_error="unknown error")
    with pytest.raises(BackendError, match=r"does not load.*unknown error"):
        loaded(gpu_runtime(), plan)
    assert len(emulator.builds()) == 1
    assert engine_files(emulator) == before


def test_an_engine_that_tensorrt_does_not_take_is_replaced_and_checked(emulator, plan):
    assert_works(plan)
    store, stage = gpu_runtime().store, stage_of(plan, "left")
    store.write(stage, store.read(stage)._replace(serialised=b"\xffan engine of another TensorRT"))
    emulator.restart()
    assert_works(plan)
    assert (emulator.builds(), checks(emulator)) == ([("left", "fp16")], 2)


def test_a_damaged_file_is_built_and_checked_again_with_progress(emulator, plan, caplog):
    assert_works(plan)
    (path,) = emulator.cache.rglob("left-*.engine")
    path.write_bytes(path.read_bytes()[:-1])
    emulator.restart()
    caplog.set_level(logging.INFO, "foveanet_ros")
    assert_works(plan)
    assert (emulator.builds(), checks(emulator)) == ([("left", "fp16")], 1)
    assert "Checking 5 TensorRT engines" in caplog.text


@pytest.mark.parametrize("fault", ["full", "unwritable"])
def test_a_cache_that_takes_nothing_still_gives_checked_engines(emulator, plan, caplog, fault):
    if fault == "full":
        store = gpu_runtime().store
        store.folder.path.mkdir(parents=True)
        (store.folder.path / f"{store.file_name(stage_of(plan, 'left'))}.partial").symlink_to("/dev/full")
    else:
        emulator.cache.write_text("a file, which even root cannot write into")
    assert_works(plan)
    assert (len(emulator.builds()), checks(emulator)) == (5, 1)
    assert "FOVEANET_CACHE" in caplog.text
    assert not list(emulator.cache.rglob("*.partial"))
