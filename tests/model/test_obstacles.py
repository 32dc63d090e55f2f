import numpy as np
import pytest
import torch

from foveanet_ros import Output, Segmenter, Settings
from foveanet_ros.layout import Layout
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.model import pixels
from foveanet_ros.model.heads import CUES, MARKING, UNKNOWN
from foveanet_ros.model.obstacles import Caution, favour_ground, fuse_with_cues, obstacle_logit
from foveanet_ros.sample import Label, render

MANIFEST = Manifest.load(model_folder(None))
LAYOUT = Layout.fit(192, 96, [(192, 96)])
RIM = -1.5
NO_EGO = torch.zeros(1, 1, 96, 192, dtype=torch.uint8)


def scores_of(label):
    return 10 * (torch.arange(11) == label).float().view(1, -1, 1, 1).expand(1, 11, 48, 96)


def cues_with(peak):
    """Two weak patches, of which the left has a peak."""
    cues = torch.full((1, CUES, 48, 96), -12.0)
    cues[0, UNKNOWN, 20:28, 10:18] = cues[0, UNKNOWN, 20:28, 70:78] = RIM + 0.5
    cues[0, UNKNOWN, 24, 14] = peak
    return cues


def decide(cues, label, ego=NO_EGO, context=None, near_penalty=0):
    caution = Caution(2, near_penalty, 2, RIM)
    logit = obstacle_logit(cues, scores_of(label), context, manifest=MANIFEST, layout=LAYOUT, caution=caution)
    return pixels.mask_with_obstacles(scores_of(label), ego, logit, MANIFEST, LAYOUT)[0, 0]


@pytest.mark.parametrize("ground", [Label.ROAD, Label.SIDEWALK])
def test_a_peak_starts_an_obstacle_and_its_weak_surroundings_join(ground):
    mask = decide(cues_with(3), ground)
    assert (mask[42:54, 22:34] == Label.OBSTACLE).all() and (mask[:, 40:] == ground).all()
    assert (decide(cues_with(1), ground) == ground).all()


def test_a_sign_is_an_obstacle_on_the_ground_and_not_in_the_sky():
    for around, label in (Label.ROAD, Label.OBSTACLE), (Label.SKY, Label.SIGN):
        scores = torch.where(cues_with(3)[:, UNKNOWN] > RIM, scores_of(Label.SIGN), scores_of(around))
        logit = obstacle_logit(cues_with(5), scores, manifest=MANIFEST, layout=LAYOUT, caution=Caution(2, 0, 2, RIM))
        assert pixels.mask_with_obstacles(scores, NO_EGO, logit, MANIFEST, LAYOUT)[0, 0, 48, 28] == label


def test_a_near_peak_must_be_higher_than_a_far_one():
    far, near = (decide(cues_with(3).roll(rows, 2), Label.ROAD, near_penalty=2) for rows in (-16, 16))
    assert (far[16, 28], near[80, 28]) == (Label.OBSTACLE, Label.ROAD)


def test_a_peak_beside_paint_must_be_higher():
    for peak, label in (3, Label.ROAD), (5, Label.OBSTACLE):
        cues = cues_with(peak)
        cues[0, MARKING, 16:32, 20:24] = 8
        assert decide(cues, Label.ROAD)[48, 28] == label


@pytest.mark.parametrize(
    ("peak", "opinion", "label"),
    [(1, 4, Label.OBSTACLE), (3, -9, Label.ROAD), (3, torch.nan, Label.OBSTACLE), (1, torch.inf, Label.ROAD)],
)
def test_the_context_branch_settles_a_doubtful_peak(peak, opinion, label):
    assert decide(cues_with(peak), Label.ROAD, context=torch.full((1, 12, 24, 48), float(opinion)))[48, 28] == label


@pytest.mark.parametrize(
    ("raised", "called", "label"),
    [(-9, Label.VEGETATION, Label.ROAD), (-9, Label.VEHICLE, Label.VEHICLE), (torch.nan, *[Label.VEGETATION] * 2)],
)
def test_a_head_that_is_sure_of_the_ground_overrules_only_the_fcns_vegetation(raised, called, label):
    scores, cues = scores_of(called) + scores_of(Label.ROAD) / 10, torch.full((1, CUES, 48, 96), float(raised))
    fused, _ = fuse_with_cues(scores, scores, torch.zeros(1, 3), cues, cues, MANIFEST, LAYOUT)
    assert (fused.argmax(1) == label).all()


@pytest.mark.parametrize("known", [Label.VEGETATION, Label.CYCLIST])
def test_a_doubtful_obstacle_leaves_a_known_thing_its_class(known):
    assert (decide(cues_with(3), known) == known).all()


def test_a_sure_obstacle_is_one_whatever_the_network_calls_it():
    cues = cues_with(12).masked_fill(cues_with(12) > RIM, 12)
    assert (decide(cues, Label.VEGETATION)[42:54, 22:34] == Label.OBSTACLE).all()


def test_the_cars_own_body_has_neither_obstacles_nor_markings():
    cues, ego = torch.full((1, CUES, 48, 96), 12.0), NO_EGO.clone()
    ego[..., 60:, :] = 255
    assert decide(cues, Label.ROAD, ego)[[59, 60], 0].tolist() == [Label.OBSTACLE, 255]
    assert pixels.markings(cues, ego, LAYOUT)[0, 0, [59, 60], 0].tolist() == [255, 0]


@pytest.mark.parametrize("overflow", [torch.nan, torch.inf, -torch.inf])
def test_an_overflow_is_neither_an_obstacle_nor_paint(overflow):
    cues = cues_with(1)
    cues[0, [UNKNOWN, MARKING], 30:40] = overflow
    assert (decide(cues, Label.ROAD) == Label.ROAD).all()
    assert pixels.markings(cues, NO_EGO, LAYOUT).max() == 0


@pytest.mark.parametrize(("raised", "label"), [(-9, Label.ROAD), (-1, Label.VEHICLE), (-torch.inf, Label.VEHICLE)])
def test_only_a_head_that_is_sure_of_the_ground_overrules_enet(raised, label):
    scores = scores_of(Label.VEHICLE) + scores_of(Label.ROAD) / 10
    assert (favour_ground(scores, torch.full((1, CUES, 48, 96), float(raised)), MANIFEST).argmax(1) == label).all()


def test_confidence_is_that_of_the_class_in_the_mask():
    logit = torch.full((1, 1, 48, 96), -12.0)
    logit[..., 48:] = 1
    confidence = pixels.confidence_with_obstacles(scores_of(Label.ROAD), logit, MANIFEST, LAYOUT)
    assert confidence[0, 0, 0, [0, -1]].tolist() == [255, round(255 / (1 + np.exp(-1)))]


@pytest.mark.parametrize("mode", MANIFEST.modes)
def test_the_shipped_model_finds_the_sample_drives_crate_and_paint(mode):
    shot, near = render(15), render(28)
    with Segmenter(Settings(mode=mode, backend="cpu")) as segmenter:
        result = segmenter.segment(shot.image, [Output.MASK, Output.REFINED, Output.MARKINGS])
        near_crate = segmenter.segment(near.image).refined[near.labels == Label.OBSTACLE]
    assert Label.OBSTACLE in near_crate and np.isin(near_crate, MANIFEST.ground).mean() < 0.2
    is_road = shot.labels == Label.ROAD
    for mask in (result.mask, result.refined):
        assert (mask[shot.labels == Label.OBSTACLE] == Label.OBSTACLE).mean() > 0.5
        assert (mask[is_road] == Label.OBSTACLE).mean() < 0.002
    brightness = shot.image.min(2)
    assert (result.markings[is_road & (brightness > 185)] > 127).mean() > 0.6
    assert (result.markings[is_road & (brightness < 115)] > 127).mean() < 0.02
    assert (result.refined[is_road & (brightness > 185)] == Label.ROAD).mean() > 0.9
