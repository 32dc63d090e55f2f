"""The core against mean field written out pixel by pixel."""

import numpy as np
import pytest
import torch

from foveanet_ros.model import mean_field
from foveanet_ros.model.mean_field import DenseCRFs
from foveanet_ros.model.superpixels import Superpixels

LABELS = 4


def softmax(x):
    x = np.exp(x - x.max(1, keepdims=True))
    return x / x.sum(1, keepdims=True)


def squared_distances(points):
    return np.square(points[:, None] - points).sum(2)


def brute_force(crf, logits, colour, cell, number=0, support=1.0, radius=np.inf):
    """Pixels are rows. Returns the final energies of CRF `number`. `radius` cuts off the appearance kernel."""
    setting = {name: value[number].detach().double().exp().numpy() for name, value in crf.named_parameters()}
    height, width = logits.shape[1:]
    logits, colour = (x.flatten(1).T.double().numpy() for x in (logits, colour))
    position = np.argwhere(np.ones((height, width))).astype(float)
    offsets = position[:, None] - position

    def smooth(offsets):
        next_to = np.abs(offsets).max(-1) == 1
        return np.exp(-np.square(offsets).sum(-1) / 2 / setting["smoothness_reach"] ** 2) * next_to

    def bilateral(name, allowed):
        points = np.hstack([position / cell / setting[f"{name}_reach"], colour / setting[f"{name}_spread"]])
        kernel = np.exp(-squared_distances(points) / 2) * allowed
        return kernel / kernel.sum(1, keepdims=True)

    def potts(name):
        one_way = setting[f"{name}.weight"] * setting[f"{name}.by_label"] * np.sqrt(setting[f"{name}.by_pair"])
        return np.sqrt(one_way * one_way.T) * (1 - np.eye(LABELS))

    appearance = bilateral("appearance", np.abs(offsets).max(-1) <= radius)
    kernels = {
        "smoothness": smooth(offsets) / smooth(np.argwhere(np.ones((3, 3))) - 1).sum(),
        "appearance": appearance,
        "distant": appearance @ bilateral("distant", True),
    }
    energy = logits
    for _ in range(crf.steps):
        belief = softmax(energy * setting["unary_scale"])
        energy = logits - sum(support * kernel @ belief @ potts(name) for name, kernel in kernels.items())
    return energy


def scene(seed, crfs=1):
    """Three flat colours, whose borders do not follow the superpixels' grid, and noisy logits."""
    torch.manual_seed(seed)
    rows, columns = torch.meshgrid(torch.arange(24), torch.arange(36), indexing="ij")
    region = (columns + 0.4 * rows > 15 + seed % 4).long() + (columns > 29).long()
    colour = (torch.eye(3) * 2 - 1)[region].permute(2, 0, 1) + 0.02 * torch.randn(3, 24, 36)
    logits = torch.eye(LABELS)[region].permute(2, 0, 1).repeat(crfs, 1, 1) + torch.randn(crfs * LABELS, 24, 36)
    crf = DenseCRFs(crfs, LABELS, steps=2 + seed % 4).requires_grad_(False)
    for setting in crf.parameters():
        setting += 0.3 * torch.randn_like(setting)
    return crf, logits, colour


def energies(crf, logits, colour, cell, support=None):
    superpixels = Superpixels(colour[None], torch.ones(1, 1, *colour.shape[1:]), cell)
    return (logits - crf(logits[None], superpixels, support=support)[0]).flatten(1).T.numpy()


@pytest.mark.parametrize("seed", range(4))
def test_with_a_superpixel_for_each_pixel_it_is_exact(seed, monkeypatch):
    monkeypatch.setattr("foveanet_ros.model.superpixels.POSITION_SPREAD", 0.05)
    crf, logits, colour = scene(seed, crfs=2)
    ours = energies(crf, logits, colour, cell=1)
    for number in range(2):
        own = slice(number * LABELS, (number + 1) * LABELS)
        exact = brute_force(crf, logits[own], colour, 1, number, radius=mean_field.APPEARANCE_RADIUS)
        np.testing.assert_allclose(ours[:, own], exact, atol=2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_on_real_superpixels_it_picks_the_same_labels(seed):
    crf, logits, colour = scene(seed)
    exact = brute_force(crf, logits, colour, cell=6).argmax(1)
    assert (exact != logits.flatten(1).argmax(0).numpy()).mean() > 0.1
    assert (energies(crf, logits, colour, cell=6).argmax(1) == exact).mean() > 0.99


@pytest.mark.parametrize("scale", [0.0, 2.0])
def test_support_scales_the_pairwise_term(scale):
    crf, logits, colour = scene(0)
    support = torch.full((1, 24, 24), scale)
    exact = brute_force(crf, logits, colour, 6, support=scale).argmax(1)
    assert (energies(crf, logits, colour, 6, support).argmax(1) == exact).mean() > 0.99


def test_support_parts_only_the_pairs_that_it_names():
    crf, logits, colour = scene(0)
    left = torch.arange(24) % 6 < 2
    support = (left[:, None] & left)[None].float()
    changed = np.abs(energies(crf, logits, colour, 6, support) - logits.flatten(1).T.numpy()).max(1).reshape(24, 36)
    assert changed[:, :6].min() > 0.1
    assert changed[:, 24:].max() == 0


@pytest.mark.parametrize("seed", range(4))
def test_superpixels_keep_a_constant_and_follow_colour(seed):
    _, _, colour = scene(seed)
    superpixels = Superpixels(colour[None], torch.ones(1, 1, 24, 36), 6)
    constant = superpixels.slice(superpixels.splat(torch.full((1, 2, 24, 36), 3.0)))
    torch.testing.assert_close(constant, torch.full_like(constant, 3.0), atol=1e-2, rtol=0)
    assert superpixels.size.sum().item() == pytest.approx(24 * 36, rel=0.01)
    assert ((superpixels.slice(superpixels.colour)[0] - colour).abs().amax(0) < 0.2).float().mean() > 0.99
