"""Equation 2."""

import numpy as np
import pytest
import torch

from foveanet_ros.model.perspective import CRF_BOXES, MAX_NEARNESS, MIN_SCORE, spatial_support


def support(points, boxes, heat, floor=0.0):
    rows = torch.zeros(1, CRF_BOXES, 6)
    rows[0, : len(boxes), :5] = torch.tensor(boxes, dtype=torch.float32).reshape(-1, 5)
    heat, points = torch.tensor(heat, dtype=torch.float32)[None, None], torch.tensor([points], dtype=torch.float32)
    return spatial_support(points, rows, heat, torch.ones_like(heat), torch.tensor([floor]))[0].numpy()


HALVES = np.repeat([[1.0] * 10 + [3.0] * 10], 10, 0)  # Near on the left and far on the right; the mean is 2.


def test_a_near_box_smooths_harder_than_a_far_one_and_nothing_links_them():
    mu = support([(1, 1), (4, 4), (12, 1), (14, 4), (8, 9)], [(0, 0, 5, 5, 0.9), (11, 0, 15, 5, 0.6)], HALVES)
    assert mu[0, 1] == pytest.approx(0.9 * 2 / 1, abs=1e-3)
    assert mu[2, 3] == pytest.approx(0.6 * 2 / 3, abs=1e-3)
    assert mu[0, 2] == mu[0, 4] == mu[4, 4] == pytest.approx(0, abs=1e-6)


def test_the_best_box_that_holds_both_points_counts():
    mu = support([(1, 1), (2, 2), (12, 2)], [(0, 0, 5, 5, 0.9), (0, 0, 20, 5, 0.5)], HALVES)
    assert mu[0, 1] == pytest.approx(0.9 * 2, abs=1e-3)
    assert mu[0, 2] == pytest.approx(0.5 * 1, abs=1e-3)


def test_outside_boxes_the_floor_follows_perspective():
    mu = support([(3, 5), (15, 5)], [], HALVES, floor=0.3)
    np.testing.assert_allclose(mu, 0.3 * np.array([[2, (4 / 3) ** 0.5], [(4 / 3) ** 0.5, 2 / 3]]), atol=1e-3)


@pytest.mark.parametrize("level", [0.0, 5.0])
def test_a_flat_heatmap_and_a_box_over_the_edge_give_the_score(level):
    mu = support([(1, 1), (3, 3)], [(-40, -40, 4, 4, 0.7)], np.full((10, 20), level))
    np.testing.assert_allclose(mu, 0.7, atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_random_overlapping_boxes_against_the_formula(seed):
    rng = np.random.default_rng(seed)
    heat, points = rng.uniform(0.1, 3, (12, 16)), rng.uniform(0, (16, 12), (25, 2)).tolist()
    scores = sorted(rng.uniform(0, 1, CRF_BOXES), reverse=True)
    boxes = [(*rng.integers(0, (8, 6)), *rng.integers((8, 6), (17, 13)), score) for score in scores]

    def formula(*pair):
        for left, top, right, bottom, score in boxes:
            if score > MIN_SCORE and all(left <= x <= right and top <= y <= bottom for x, y in pair):
                return score * min(MAX_NEARNESS, heat.mean() / heat[top:bottom, left:right].mean())
        return 0

    np.testing.assert_allclose(
        support(points, boxes, heat), [[formula(p, q) for q in points] for p in points], atol=1e-3
    )
