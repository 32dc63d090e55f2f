"""Crops, targets and losses, against values that were worked out another way."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from foveanet_ros.datasets.classes import CAMVID, VOID
from foveanet_ros.datasets.objects import find_objects
from foveanet_ros.datasets.reader import DataSet, Sample
from foveanet_ros.model.detector import best_boxes
from foveanet_ros.model.layers import resize
from foveanet_ros.training import perspective
from foveanet_ros.training.augment import mix, vary
from foveanet_ros.training.crops import Crop, aim, cut
from foveanet_ros.training.detection import detection_loss
from foveanet_ros.training.frames import Frames
from foveanet_ros.training.optimisers import orthogonalise, schedule
from foveanet_ros.training.parsing import enlarge, parsing_loss, soft_labels
from foveanet_ros.training.recipe import Recipe, find_recipe
from foveanet_ros.training.workers import Worker

VEHICLE, PEDESTRIAN = 8, 9


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[0, 1e9], ids=["from disk", "cached"])
def frames(plain, request):
    return Frames(DataSet(plain, "train", CAMVID), Worker(torch.device("cpu")), request.param)


def boxed(*boxes):
    return find_objects(Sample("", np.zeros((288, 512, 3), np.uint8), boxes=np.array(boxes, np.float32)), CAMVID)


@pytest.mark.parametrize("mirror", [1, -1])
def test_a_crop_is_the_frames_own_pixels(frames, mirror):
    sample = frames.dataset[1]
    planes = cut([Crop(frames, 1, np.array([60, 40]), np.array([32 * mirror, 16]))], (64, 32))[0].numpy()
    region = np.s_[24:56, 28:92]
    np.testing.assert_allclose(planes[:3].transpose(1, 2, 0), sample.image[region][:, ::mirror], atol=0.01)
    assert (planes[3] == sample.labels[region][:, ::mirror] + 1).all()


def test_beyond_the_frame_is_void(frames):
    planes = cut([Crop(frames, 0, np.array([0, 48]), np.array([32, 16]))], (64, 32))
    known = soft_labels(planes[:, 3:], len(CAMVID)).sum(1)[0]
    assert (known[:, :32] == 0).all() and (known[:, 32:] == 1).all()


def test_rare_classes_are_aimed_at_more_often_than_their_share(frames, rng):
    aims = [aim(frames, rng, at_rare=True) for _ in range(200)]
    labels = [sample.labels for sample in frames.dataset]
    assert all(labels[index][int(y), int(x)] == featured for index, (x, y), featured in aims)
    rare = np.flatnonzero(frames.counts.sum(0) < 0.02 * frames.counts.sum())
    assert np.isin([featured for *_, featured in aims], rare).mean() > 0.4


def test_aims_keep_to_the_window(frames, rng):
    windows = np.array([[0.5, 0.25, 1, 0.75]] * 2)
    points = np.array([aim(frames, rng, n % 2, windows)[1] for n in range(100)])
    assert (points >= (80, 24)).all() and (points <= (160, 72)).all()


def test_mixing_moves_pixels_together_with_their_labels():
    labels = torch.randint(1, 4, (8, 1, 16, 16)).float()
    crops = torch.cat([labels * 10, labels * 20, labels * 30, labels], 1)
    mixed = mix(crops, torch.full((8,), 2.0), torch.tensor(1.0))
    assert (mixed != crops).flatten(1).any(1).all()
    assert torch.equal(mixed[:, 1], mixed[:, 3] * 20)
    assert torch.equal(mix(crops, torch.full((8,), 2.0), torch.tensor(0.0)), crops)


@pytest.mark.parametrize("level", [0.0, 0.5, 1.0])
def test_varied_images_stay_in_range(level):
    varied = vary(torch.full((64, 3, 8, 8), level), 1)
    assert ((varied >= 0) & (varied <= 1)).all() and varied.std() > 0


def test_a_teachers_doubt_splits_a_label():
    planes = torch.tensor([[1.0, 2, 0, 3], [3, 0, 2, 0], [51, 0, 100, 100]]).view(1, 3, 1, 4)
    expected = [[0.8, 0, 0.2], [0, 1, 0], [0, 0, 0], [0, 0, 1]]
    np.testing.assert_allclose(soft_labels(planes, 3)[0, :, 0].T, expected, atol=1e-6)


def test_without_jaccard_the_loss_is_cross_entropy():
    logits, labels = torch.randn(2, 5, 6, 6), torch.randint(-1, 5, (2, 6, 6))
    truth = soft_labels(F.pad(labels[:, None] + 1.0, (0, 0, 0, 0, 0, 2)), 5)
    assert parsing_loss(logits, truth, 0) == pytest.approx(F.cross_entropy(logits, labels, ignore_index=-1).item())
    assert parsing_loss(logits, truth * 0, 1) == 0


def test_the_loss_is_least_at_the_soft_label():
    truth = torch.randn(2, 5, 6, 6).softmax(1)
    best = parsing_loss(truth.log(), truth, 1)
    assert best == pytest.approx(parsing_loss(truth.log(), truth, 0).item(), abs=1e-5)
    assert all(parsing_loss(truth.log() * sharpness, truth, 1) > best for sharpness in (0.9, 1.1))


@pytest.mark.parametrize("size", [(20, 28), (13, 9)])
def test_enlarge_is_bilinear(size):
    x = torch.randn(2, 3, 5, 7)
    torch.testing.assert_close(enlarge(x, *size), resize(x, size))


def test_equation_1_by_hand():
    """Vehicles of 400, 1600 and 4000 pixels have a mean size of 2000. The one pedestrian is its class's mean."""
    first = boxed([VEHICLE, 0, 0, 20, 20], [VEHICLE, 40, 0, 80, 40], [PEDESTRIAN, 100, 0, 108, 8])
    second = boxed([VEHICLE, 0, 0, 40, 100])
    own = np.array([[5, 1.25, 1, 0], [0.5, 0, 0, 0]])
    maps = perspective.equation_1([first, second], prior=0.5) * perspective.UNIT
    np.testing.assert_allclose(maps[:, 0, [0, 12, 25, 60]], own + 0.5 * own.mean(0), atol=1e-5)


def test_equation_1_is_clipped_and_takes_frames_without_objects():
    speck, empty = boxed([VEHICLE, 0, 0, 4, 4], [VEHICLE, 100, 0, 500, 280]), boxed([0, 0, 0, 9, 9])
    maps = perspective.equation_1([speck, empty], prior=0) * perspective.UNIT
    assert maps[0].max() == pytest.approx(perspective.MAX_RATIO) and not maps[1].any()
    assert not perspective.equation_1([empty], prior=1).any()


def test_instances_split_what_components_would_join():
    labels, instances = np.full((16, 24), VOID, np.uint8), np.zeros((16, 24), np.int32)
    labels[4:12, 4:20], instances[4:12, 4:8], instances[4:12, 8:20] = VEHICLE, 7, 9
    image = np.zeros((16, 24, 3), np.uint8)
    assert find_objects(Sample("", image, labels), CAMVID).boxes.tolist() == [[VEHICLE, 4, 4, 20, 12]]
    objects = find_objects(Sample("", image, labels, instances), CAMVID)
    assert objects.boxes.tolist() == [[VEHICLE, 4, 4, 8, 12], [VEHICLE, 8, 4, 20, 12]]
    assert objects.areas.tolist() == [32, 96]


def test_the_detection_loss_is_least_where_the_node_decodes_the_true_boxes():
    boxes = torch.tensor([[[0, 1, 1, 9, 7], [2, 11.2, 3, 12.6, 6], [-1, 0, 0, 1, 1]]])
    logits, sides = torch.zeros(1, 3, 10, 16, requires_grad=True), torch.zeros(1, 4, 10, 16, requires_grad=True)
    optimiser = torch.optim.Adam([logits, sides], 0.05)
    for _ in range(200):
        optimiser.zero_grad()
        detection_loss(logits, sides.exp(), boxes).backward()
        optimiser.step()
    found = best_boxes(logits, sides.exp())[0].detach()
    found = found[found[:, 4] > 0.5]
    torch.testing.assert_close(found[found[:, 5].argsort()][:, [5, 0, 1, 2, 3]], boxes[0, :2], atol=0.2, rtol=0)


@pytest.mark.parametrize("shape", [(3, 16, 48), (2, 48, 16)])
def test_muon_evens_out_singular_values(shape):
    values = torch.linalg.svdvals(orthogonalise(torch.randn(shape) * torch.logspace(-1, 0, shape[2])))
    assert values.min() > 0.6 and values.max() < 1.25


def test_the_papers_rate_falls_to_a_tenth_after_20_epochs_twice():
    plan = Recipe.load(find_recipe("paper")).stages["fcn"]
    rates = [plan.rate * schedule(plan, epoch / plan.epochs) for epoch in (0, 19.9, 20.1, 39.9, 40.1, 59.9)]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4, 1e-5, 1e-5])
