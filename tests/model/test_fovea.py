import numpy as np
import pytest
import torch
import torch.nn.functional as F

from foveanet_ros import geometry
from foveanet_ros.fovea_tracker import FoveaTracker, place_around
from foveanet_ros.layout import Layout
from foveanet_ros.model import fovea, pixels
from foveanet_ros.model.detector import best_boxes
from foveanet_ros.model.layers import centres, points

SIZES = [(960, 720), (1512, 456), (720, 960)]
any_camera = pytest.mark.parametrize("camera", [(960, 720), (641, 431), (1920, 1080), (1242, 375), (500, 900)])


def locate(heat, layout, anchor=None):
    visible = torch.from_numpy(geometry.ego_tensors(None, layout)["visible"])
    return fovea.locate(
        heat, visible, torch.from_numpy(FoveaTracker().anchors()["anchor"] if anchor is None else anchor), layout
    )


def hill(x, y):
    return (
        -(points(centres(90, torch.zeros(1)), centres(120, torch.zeros(1))) - torch.tensor([x, y])).square().sum(2)
        / 800
    ).exp()[None, None]


@pytest.mark.parametrize("seed", range(5))
def test_the_window_has_the_highest_mean_heat(seed):
    torch.manual_seed(seed)
    heat = F.interpolate(torch.rand(1, 1, 6, 8) ** 4, (90, 120), mode="bilinear")
    left, top, score = locate(heat, Layout.fit(960, 720, SIZES))[0].tolist()
    means = F.avg_pool2d(heat, (45, 60), 1)[0, 0]
    assert score == pytest.approx(means.max().item(), rel=0.005)
    assert means[round(top * 90), round(left * 120)] == pytest.approx(means.max().item(), rel=0.005)


def test_the_window_rests_in_the_centre_ignores_jitter_follows_a_move_and_obeys_an_aim():
    layout = Layout.fit(960, 720, SIZES)
    assert locate(torch.zeros(1, 1, 90, 120), layout)[0, :2].tolist() == [0.25, 0.25]
    first = locate(hill(50, 45), layout).numpy()
    tracker = FoveaTracker()
    tracker.nominate(0, first)
    prior, aimed = tracker.anchors()["prior"], tracker.anchors(aim=place_around(5, 0.375))["anchor"]
    assert np.array_equal(locate(hill(51, 45), layout, prior)[0, :2], first[0, :2])
    assert locate(hill(80, 45), layout, prior)[0, 0] == pytest.approx(80 / 120 - 0.25, abs=0.03)
    assert locate(hill(50, 45), layout, aimed)[0, :2].tolist() == [0.5, 0.125]


@any_camera
def test_zooming_and_fusing_put_every_pixel_back_in_its_place(camera):
    """The networks are replaced by pooling, on a picture whose values are its own coordinates."""
    layout, window = Layout.fit(*camera, SIZES), torch.tensor([[0.3125, 0.140625, 1.0]])
    picture = (points(centres(camera[1], window), centres(camera[0], window)) / torch.tensor(camera)).permute(2, 0, 1)[
        None
    ]
    height, width = layout.content_height, layout.content_width
    zoomed = fovea.zoom(picture, window, layout)
    assert zoomed[0, :, 0, 0].tolist() == pytest.approx([0.3125, 0.140625], abs=1e-3)
    assert zoomed[0, :, height - 1, width - 1].tolist() == pytest.approx([0.8125, 0.640625], abs=1e-3)
    truth = (points(centres(layout.height, window) / height, centres(layout.width, window) / width)).permute(2, 0, 1)[
        None
    ]
    fused = fovea.fuse(F.avg_pool2d(truth, 4), F.avg_pool2d(zoomed, 4), window, layout)
    assert (fused - F.avg_pool2d(truth, 2))[..., 1:-1, 1:-1].abs().max() < 2e-4


def test_fusion_leaves_no_seam():
    layout, zeros = Layout.fit(960, 720, SIZES), torch.zeros(1, 1, 180, 240)
    fused = fovea.fuse(zeros, zeros + 1, torch.tensor([[0.25, 0.25, 1.0]]), layout)[0, 0]
    assert (fused[0, 0], fused[180, 240]) == (0, fovea.FOVEA_SHARE)
    assert max(fused.diff(dim=0).abs().max(), fused.diff(dim=1).abs().max()) < 0.05


@any_camera
def test_an_edge_in_the_scores_lands_on_the_same_place_in_the_mask(camera):
    layout = Layout.fit(*camera, SIZES)
    across = centres(layout.width // 2, torch.zeros(1)) * 2 / layout.content_width - 0.7
    scores = torch.stack([-across, across])[None, :, None].expand(-1, -1, layout.height // 2, -1)
    mask = pixels.mask(scores, torch.zeros(1, 1, camera[1], camera[0], dtype=torch.uint8), layout)
    assert (mask[0, 0] == 0).sum(1).unique().tolist() == pytest.approx([0.7 * camera[0]], abs=0.51)


def test_boxes_come_best_first_without_duplicates():
    logits, sides = torch.full((1, 3, 20, 30), -20.0), torch.full((1, 4, 20, 30), 5.0)
    logits[0, 2, 10, 22], logits[0, 0, 8, 6], logits[0, 0, 8, 8] = 1.0, 3.0, 2.0
    boxes = geometry.boxes(best_boxes(logits, sides).numpy(), Layout.fit(480, 320, [(240, 160)]), [8, 9, 10])
    assert [box.class_id for box in boxes] == [8, 10]
    assert (boxes[0].x, boxes[0].y, boxes[0].width, boxes[0].height) == pytest.approx((24, 56, 160, 160))
