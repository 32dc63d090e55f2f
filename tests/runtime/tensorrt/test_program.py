"""One camera's buffers, lanes and CUDA graphs, and that the emulated GPU notices when they are misused."""

import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from foveanet_ros.errors import BackendError, DeviceLostError
from foveanet_ros.runtime.tensorrt.device import CudaEvent, CudaStream
from foveanet_ros.runtime.tensorrt.engine import BoundEngine
from foveanet_ros.runtime.tensorrt.program import TensorRTProgram
from tests.runtime.tensorrt.toy import REQUESTS, STEPS, assert_works, gpu_runtime, ids_of, loaded, right_ids

pytestmark = pytest.mark.emulated
HELD_BY_THE_DEVICE = {"stream": 1}


@pytest.fixture
def runtime(emulator, plan):
    with closing(gpu_runtime()) as runtime:
        runtime.build({plan: REQUESTS[0]})
        yield runtime


def live(emulator):
    return {kind: count for kind, count in emulator.gpu.live.items() if count}


@pytest.mark.parametrize("tensorrt_version", ["11.0.0"])
def test_it_runs_on_tensorrt_11(emulator, plan):
    assert_works(plan)


def test_cameras_that_come_and_go_on_their_own_threads_get_their_own_results(runtime, plan, emulator):
    staged = frozenset({"best"}), frozenset({"ids"})

    def camera(seed):
        for requests in (REQUESTS, staged, REQUESTS):
            with closing(loaded(runtime, plan, requests)) as program:
                ids_of(program, seed + 10, requests)
                np.testing.assert_array_equal(ids_of(program, seed, requests), expected[seed])

    expected = [right_ids(plan, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(camera, range(4)))
    assert live(emulator) == HELD_BY_THE_DEVICE


def test_no_wait_spins_a_core(runtime, plan, emulator):
    program = loaded(runtime, plan)
    ids_of(program)
    program.profile(REQUESTS[0])
    assert emulator.gpu.spinning_waits == 0


def test_a_profile_on_another_thread_times_each_step_and_leaves_nothing(runtime, plan, emulator):
    program = loaded(runtime, plan)
    ids_of(program)
    before = live(emulator)
    with ThreadPoolExecutor() as pool:
        seconds = pool.submit(program.profile, REQUESTS[0]).result()
    assert tuple(seconds) == STEPS
    assert min(seconds.values()) > 0
    assert live(emulator) == before


@pytest.mark.parametrize("thread", ["capturing", "other"])
def test_a_program_that_is_dropped_during_a_capture_is_freed_after_it(runtime, plan, emulator, monkeypatch, thread):
    def dropping_capture(stream, enqueue):
        def enqueue_and_drop():
            enqueue()
            with ThreadPoolExecutor() as pool:
                dropped.clear() if thread == "capturing" else pool.submit(dropped.clear).result()

        return capture(stream, enqueue_and_drop)

    dropped, capture = [loaded(runtime, plan)], CudaStream.capture
    one_program = live(emulator)
    monkeypatch.setattr(CudaStream, "capture", dropping_capture)
    program = loaded(runtime, plan)
    np.testing.assert_array_equal(ids_of(program), right_ids(plan))
    assert not dropped
    assert live(emulator) == one_program


def test_a_result_outlives_its_program_and_an_abandoned_frame_ends_before_anything_is_freed(runtime, plan, emulator):
    staged = frozenset({"left_scores"}), frozenset({"ids"})
    program = loaded(runtime, plan, staged)
    scores = next(program.run(staged))["left_scores"][0]
    expected = scores.copy()
    program.close()
    np.testing.assert_array_equal(scores, expected)
    del scores
    assert live(emulator) == HELD_BY_THE_DEVICE


def test_lack_of_memory_is_reported_and_passes(runtime, plan, emulator):
    emulator.set(memory=20_000)
    with pytest.raises(BackendError, match="no memory left") as caught:
        loaded(runtime, plan)
    assert not isinstance(caught.value, DeviceLostError)
    del caught
    gc.collect()
    assert live(emulator) == HELD_BY_THE_DEVICE
    emulator.set(memory=1 << 30)
    np.testing.assert_array_equal(ids_of(loaded(runtime, plan)), right_ids(plan))


def test_after_an_illegal_address_every_camera_is_told_to_restart(runtime, plan, emulator, tmp_path):
    first, second = loaded(runtime, plan), loaded(runtime, plan)
    emulator.set(fatal_file=str(tmp_path))
    for program in (first, second):
        with pytest.raises(DeviceLostError, match=r"illegal memory access.*new process"):
            ids_of(program)
        program.close()


def skip_a_wait_between_lanes(monkeypatch):
    """The main lane does not wait for the other one's scores."""

    def noting_enqueue(engine, stream):
        enqueue(engine, stream)
        latest[:] = [engine._engine.name]

    def noting_record(stream, event):
        event.follows_right = latest[0].startswith("right")
        return record(stream, event)

    def forgetful_wait(stream, event):
        if not event.follows_right:
            wait_for(stream, event)

    latest, enqueue, record, wait_for = [""], BoundEngine.enqueue, CudaStream.record, CudaStream.wait_for
    monkeypatch.setattr(BoundEngine, "enqueue", noting_enqueue)
    monkeypatch.setattr(CudaStream, "record", noting_record)
    monkeypatch.setattr(CudaStream, "wait_for", forgetful_wait)


def share_scratch_between_lanes(monkeypatch):
    bind = TensorRTProgram._bind
    monkeypatch.setattr(TensorRTProgram, "_bind", lambda program, steps, engines: bind(program, STEPS, engines))


def free_a_buffer_early(monkeypatch):
    def load_and_free(program, requests):
        load(program, requests)
        with program._device.context.setup():
            program._buffers["right_scores"].native.free()

    load = TensorRTProgram.load
    monkeypatch.setattr(TensorRTProgram, "load", load_and_free)


def warm_up_on_fresh_memory(monkeypatch):
    upload = TensorRTProgram._upload
    monkeypatch.setattr(TensorRTProgram, "_upload", lambda program, names: upload(program, set(names) - {"frame"}))


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (skip_a_wait_between_lanes, "The engine for ids races with The engine for right_scores"),
        (share_scratch_between_lanes, "in its scratch memory, races with"),
        (free_a_buffer_early, "uses memory that was freed"),
        (warm_up_on_fresh_memory, "reads memory that nothing has written"),
    ],
)
def test_the_emulator_catches(runtime, plan, emulator, monkeypatch, mistake, complaint):
    mistake(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        ids_of(loaded(runtime, plan))
    assert complaint in emulator.take_violations()


def test_a_result_that_is_not_waited_for_is_poison(runtime, plan, monkeypatch):
    program = loaded(runtime, plan)
    monkeypatch.setattr(CudaEvent, "wait", lambda event: None)
    assert (ids_of(program) == 255).all()


def test_the_emulator_holds_pycudas_rule_on_contexts(runtime, emulator):
    with runtime.device.context.current(), ThreadPoolExecutor() as pool:
        assert "no current context" in str(pool.submit(runtime.device.event).exception())
    assert emulator.take_violations()
