"""The weights that a run starts from."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from foveanet_ros.datasets.classes import DataError
from foveanet_ros.manifest import model_folder
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.training.first_release import load_network
from foveanet_ros.training.inheritance import inherit, untaught_parts
from foveanet_ros.training.recipe import Recipe

logger = logging.getLogger(__name__)

_NETWORK_UNDER = {"fcn_head": "fcn", "enet_head": "enet"}


@contextmanager
def from_timm(what: str, remedy: str) -> Iterator[None]:
    """timm has no error of its own for a model that it lacks, or that has the wrong shape."""
    try:
        yield
    except (RuntimeError, TypeError, AssertionError, IndexError, AttributeError) as error:
        raise DataError(f"timm cannot build {what} ({error}). {remedy}") from None


def starting_network(recipe: Recipe) -> FoveaNet:
    manifest = recipe.manifest()
    if recipe.start_from in ("pretrained", "random"):
        backbone, pretrained = recipe.architecture.backbone, recipe.start_from == "pretrained"
        start = f"timm's pretrained {backbone}" if pretrained else "random weights"
        manifest = manifest.model_copy(update={"origin": (_origin(recipe, start),)})
        with from_timm(backbone, "Name a model with stages at strides 4 to 32, like resnet34."):
            network = FoveaNet(manifest, pretrained)
        _check_heads(recipe, network, inherited=())
        return _marked(network, inherited=())
    folder = model_folder(None if recipe.start_from == "shipped" else Path(recipe.start_from))
    donor = load_network(folder)
    if donor.manifest.architecture != manifest.architecture:
        raise DataError(
            f"{folder} has another architecture than the recipe ({donor.manifest.architecture}). "
            "Make them the same, or start from `pretrained`."
        )
    network = FoveaNet(manifest.derived_from(donor.manifest, _origin(recipe, donor.manifest.name)))
    inherit(network, donor)
    if donor.manifest.adaptations:
        logger.warning("The run starts from the networks of %s, without what `foveanet adapt` added.", folder)
    if dropped := [head for head in donor.manifest.heads if head not in manifest.heads]:
        logger.info("The recipe's `heads` leaves out %s, which %s has.", ", ".join(dropped), donor.manifest.name)
    untaught = untaught_parts(manifest, donor.manifest).union(donor.manifest.untrained)
    inherited = [part for part in donor.parts if part not in untaught]
    if not {"markings"}.intersection(manifest.heads) <= set(donor.manifest.heads):
        inherited = [part for part in inherited if part not in _NETWORK_UNDER]
    _check_heads(recipe, network, inherited)
    return _marked(network, inherited)


def _marked(network: FoveaNet, inherited: Collection[str]) -> FoveaNet:
    untrained = tuple(part for part in network.parts if part not in inherited)
    network.manifest = network.manifest.model_copy(update={"untrained": untrained})
    return network


def _check_heads(recipe: Recipe, network: FoveaNet, inherited: Collection[str]) -> None:
    """A head that never learned, or learned on other features, would stop a vehicle at random."""
    trained = [plan.part for plan in recipe.stages.values()]
    for head in (part for part in network.parts if part.endswith("_head")):
        last = next((part for part in reversed(trained) if part in (head, _NETWORK_UNDER.get(head))), None)
        if last is None and head not in inherited:
            raise DataError(f"{recipe.start_from} has no {head} for these classes and heads. Add that stage.")
        if last not in (None, head):
            raise DataError(f"The recipe trains {last}, whose features {head} reads. Add a stage {head} after it.")


def _origin(recipe: Recipe, start: str) -> str:
    return f"{recipe.name} was trained on {', '.join(recipe.data)}, starting from {start}."
