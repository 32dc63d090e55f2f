import numpy as np
import pytest
import torch
import torch.nn.functional as F

from foveanet_ros.manifest import model_folder
from foveanet_ros.model import mrf
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.model.superpixels import Superpixels
from foveanet_ros.sample import Label, render

maxflow = pytest.importorskip("maxflow")


def energy(labels, unary, edges):
    return unary[np.arange(len(labels)), labels].sum() + sum(w for i, j, w in edges if labels[i] != labels[j])


def alpha_expansion(unary, edges):
    """Boykov, Veksler and Zabih's moves, each solved exactly by a minimum cut."""
    labels = unary.argmin(1)
    for alpha in list(range(unary.shape[1])) * 3:
        graph = maxflow.Graph[float]()
        nodes = graph.add_nodes(len(labels))
        stay, move = unary[np.arange(len(labels)), labels], unary[:, alpha].copy()
        for i, j, w in edges:
            neither, only_j, only_i = w * (labels[i] != labels[j]), w * (labels[i] != alpha), w * (labels[j] != alpha)
            move[i] += only_i - neither
            move[j] -= only_i
            graph.add_edge(i, j, only_j + only_i - neither, 0)
        graph.add_grid_tedges(nodes, move, stay)
        graph.maxflow()
        labels = np.where(graph.get_grid_segments(nodes), alpha, labels)
    return labels


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("settings", ["shipped", "strong"])
def test_the_energy_is_within_2_percent_of_alpha_expansion(seed, settings):
    torch.manual_seed(seed)
    shot, hierarchy = render(20, 240, 180, seed), FoveaNet.load(model_folder(None)).refiners.hierarchy
    colour = torch.from_numpy(shot.image).permute(2, 0, 1)[None] / 58 - 2
    superpixels = Superpixels(colour, torch.ones(1, 1, 180, 240), 6)
    truth = (
        F.one_hot(torch.from_numpy(shot.labels).long(), len(Label))[..., : Label.OBSTACLE]
        .permute(2, 0, 1)[None]
        .float()
    )
    evidence = superpixels.splat(truth) @ hierarchy.in_category.t()
    unary = -(3 * evidence + 1.2 * torch.randn_like(evidence)).log_softmax(2)
    strength, spread = hierarchy.mrf_strength.detach().exp(), hierarchy.mrf_colour_spread.detach().exp()
    if settings == "strong":
        strength, spread = torch.tensor(1.5), torch.tensor(0.5)
    weights = mrf.edge_weights(superpixels, strength, spread)
    ours = mrf.min_marginals(unary, weights, superpixels)[0].argmin(1).numpy()

    unary, weights = unary[0].double().numpy(), weights[0, :, :, 0].double().numpy()
    edges = [(i, i + step, w) for slot, step in ((5, 1), (7, 40)) for i, w in enumerate(weights[:, slot]) if w]
    assert sum(w for *_, w in edges) == pytest.approx(weights.sum() / 2)
    best = energy(alpha_expansion(unary, edges), unary, edges)
    assert energy(ours, unary, edges) <= 1.02 * best
    if settings == "strong":
        assert energy(unary.argmin(1), unary, edges) > 1.1 * best
