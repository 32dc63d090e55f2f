import itertools

import numpy as np
import pytest

from foveanet_ros import Observation, Output, Segmenter, Settings
from foveanet_ros.fovea_tracker import DEAD_BAND, PATIENCE, FoveaTracker
from foveanet_ros.observation import SECOND
from foveanet_ros.runtime.cpu import CpuProgram
from foveanet_ros.sample import render
from foveanet_ros.timeline import Timeline


def track(candidates, rate):
    """The left side of each frame's window, if the frames on their own would choose these."""
    tracker, lefts = FoveaTracker(), []
    for index, left in enumerate(candidates):
        anchors = tracker.anchors(index / rate)
        is_held = anchors["anchor"][0, 2] > anchors["prior"][0, 2]
        lefts.append(float(anchors["anchor"][0, 0]) if is_held else left)
        tracker.nominate(index / rate, np.array([[left, 0.2, 1]], np.float32))
    return lefts


def moves(values):
    return sum(before != pytest.approx(after) for before, after in itertools.pairwise(values))


@pytest.mark.parametrize("rate", [5, 15, 60])
@pytest.mark.parametrize("seed", range(5))
def test_candidates_that_go_back_and_forth_hardly_move_it(seed, rate):
    rng = np.random.default_rng(seed)
    assert moves(track(0.25 + 0.1 * rng.uniform(0.3, 1, 200) * (-1) ** np.arange(200), rate)) <= 1


@pytest.mark.parametrize("rate", [5, 15, 60])
def test_it_follows_a_real_move_in_one_step_and_a_bend_closely(rate):
    lefts = track([0.1] * rate + [0.375] * 2 * rate, rate)
    assert moves(lefts) == 1
    assert lefts[rate + int(PATIENCE * rate) + 3] == pytest.approx(0.375)
    bend = np.linspace(0.1, 0.4, 6 * rate)
    assert np.abs(track(bend, rate) - bend).max() < DEAD_BAND + 0.05


def test_frames_that_are_far_apart_each_get_their_own_window():
    assert track([0.1, 0.4, 0.2], rate=0.5) == [0.1, 0.4, 0.2]


@pytest.mark.parametrize(("back", "is_jump"), [(0, False), (0.001, False), (0.1, False), (0.4, True), (60, True)])
def test_only_a_real_step_back_is_a_jump(back, is_jump):
    timeline = Timeline()
    timeline.advance(100 * SECOND)
    assert timeline.jumps_back(int((100 - back) * SECOND)) == is_jump


def test_a_stream_holds_its_fovea_until_time_jumps_back(tiny_model):
    street = render(0, 200, 150).image
    other = np.roll(street, 60, axis=1)
    with Segmenter(Settings(model=tiny_model, backend="cpu")) as segmenter:
        stream = segmenter.stream()

        def place(pixels, seconds):
            fovea = stream.segment(Observation(pixels, int(seconds * SECOND)), [Output.FOVEA]).fovea
            return fovea.x, fovea.y

        fresh = segmenter.segment(other, [Output.FOVEA]).fovea
        held = place(street, 10)
        assert held != (fresh.x, fresh.y)
        assert place(other, 10.1) == place(other, 10.099) == held
        assert place(other, 3) == (fresh.x, fresh.y)


@pytest.mark.parametrize(("rate", "looks"), [(2, 6), (10, 3), (15, 2), (30, 1)])
def test_pen_runs_five_times_a_second_at_most_and_changes_no_mask_of_a_still_scene(
    tiny_model, monkeypatch, rate, looks
):
    street, graphs, run = render(0, 200, 150).image, [], CpuProgram._run
    with Segmenter(Settings(model=tiny_model, backend="cpu")) as segmenter:
        stream, alone = segmenter.stream(), segmenter.segment(street)
        stream.segment(255 - street)
        stream.reset()
        monkeypatch.setattr(CpuProgram, "_run", lambda program, step: graphs.append(step.graph) or run(program, step))
        for index in range(6):
            result = stream.segment(Observation(street, index * SECOND // rate))
            assert result.fovea == alone.fovea and np.array_equal(result.refined, alone.refined)
    assert graphs.count("pen") == looks


def test_the_heatmap_is_each_frames_own_and_a_change_of_mode_looks_anew(tiny_model):
    street = render(0, 200, 150).image
    with Segmenter(Settings(model=tiny_model, backend="cpu")) as segmenter:
        stream, alone = segmenter.stream(), segmenter.segment(street, [Output.HEATMAP])
        stream.segment(Observation(255 - street, 0), [Output.FOVEA], mode="fast")
        assert stream.segment(Observation(street, 1), [Output.FOVEA]).fovea.score > 0
        stream.reset()
        stream.segment(Observation(255 - street, 2))
        assert np.array_equal(
            stream.segment(Observation(street, 3), [Output.MASK, Output.HEATMAP]).heatmap, alone.heatmap
        )
