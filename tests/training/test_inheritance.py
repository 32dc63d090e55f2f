import numpy as np
import pytest
import torch

from foveanet_ros.datasets.class_file import complete_class
from foveanet_ros.layout import Layout
from foveanet_ros.manifest import OBSTACLE, Manifest, model_folder
from foveanet_ros.model.eager import EagerPipeline
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.sample import render
from foveanet_ros.training.inheritance import inherit, untaught_parts


@pytest.fixture(scope="module")
def donor():
    """The shipped networks and refiners, with every head."""
    shipped = FoveaNet.load(model_folder(None))
    changes = {"classes": (*shipped.manifest.network_classes, OBSTACLE), "heads": ("obstacles", "context")}
    network = FoveaNet(shipped.manifest.model_copy(update=changes))
    network.load_state_dict(shipped.state_dict(), strict=False)
    return network.eval()


def heir(donor, classes, hierarchy=()):
    changes = {"classes": (*classes, donor.manifest.classes[-1]), "hierarchy": hierarchy}
    network = FoveaNet(Manifest.model_validate(donor.manifest.model_dump() | changes))
    inherit(network, donor)
    return network.eval()


@torch.no_grad()
def refined_scores(network, mode):
    pipeline = EagerPipeline(network, Layout.fit(168, 96, [(168, 96)]), mode)
    return pipeline.tensors(torch.from_numpy(render(20, 168, 96).image), ["refined_scores"])["refined_scores"]


def test_classes_in_any_order_give_the_same_scores(donor):
    known, rng = donor.manifest.network_classes, np.random.default_rng(0)
    order = rng.permutation(len(known)).tolist()
    network = heir(donor, [known[n] for n in order], donor.manifest.hierarchy)
    assert not untaught_parts(network.manifest, donor.manifest)
    for mode in "robust", "accurate", "fast":
        torch.testing.assert_close(
            refined_scores(network, mode), refined_scores(donor, mode)[:, order], atol=2e-3, rtol=0
        )


def test_one_more_class_leaves_the_others_as_they_were(donor):
    groups = [[*group, "traffic_light"] if "sign" in group else group for group in donor.manifest.hierarchy]
    network = heir(donor, [*donor.manifest.network_classes, complete_class("traffic_light", 11)], groups)
    assert untaught_parts(network.manifest, donor.manifest) == {"fcn", "enet", "context_head"}
    for mode in "accurate", "fast":
        assert (refined_scores(network, mode).argmax(1) == refined_scores(donor, mode).argmax(1)).float().mean() > 0.99
