"""Copies one model's weights into another whose classes may differ. A class's weights follow its name."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from foveanet_ros.datasets.classes import counterpart, plain_name
from foveanet_ros.manifest import Manifest, SemanticClass
from foveanet_ros.model.mean_field import EMBEDDING
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.model.refiners import HierarchicalInference

Sources = Mapping[int, int]  # For each of our positions along an axis, the donor's. The others stay as they are.

PART_BIAS = -1.0  # `traffic light` starts just behind `sign`, whose weights it takes.


@torch.no_grad()
def inherit(network: FoveaNet, donor: FoveaNet) -> None:
    """Both have one architecture."""
    own, given = network.state_dict(), donor.state_dict()
    by_class = {f"{name}.{kind}" for name in _classifiers(network) for kind in ("weight", "bias")}
    for key in (own.keys() & given.keys()) - by_class:
        if not key.startswith("refiners."):
            own[key].copy_(given[key])
    theirs = _classifiers(donor)
    for name, classes in _classifiers(network).items():
        if name in theirs:
            _inherit_classifier(network.get_submodule(name), donor.get_submodule(name), classes, theirs[name])
    _inherit_refiners(network, donor)


def untaught_parts(manifest: Manifest, donor: Manifest) -> set[str]:
    """The parts that score a class which the donor's did not."""
    parts = set()
    if _names(manifest.network_classes) - _names(donor.network_classes):
        parts |= {"fcn", "enet", "context_head"}
    if _names(_road_users(manifest)) - _names(_road_users(donor)):
        parts.add("detector")
    return parts


def _names(classes: Sequence[SemanticClass]) -> set[str]:
    return {plain_name(entry.name) for entry in classes}


def _road_users(manifest: Manifest) -> list[SemanticClass]:
    return [manifest.classes[class_id] for class_id in manifest.road_users]


def _classifiers(network: FoveaNet) -> dict[str, Sequence[SemanticClass]]:
    """Each layer whose outputs are classes, and those classes."""
    scored = network.manifest.network_classes
    layers: dict[str, Sequence[SemanticClass]] = {"detector.classify": _road_users(network.manifest)}
    for part in "fcn.coarse", "fcn.fovea", "enet":
        layers[f"{part}.classify"] = scored
    if network.context_head:
        layers["context_head.classify"] = scored
    return layers


def _class_sources(classes: Sequence[SemanticClass], donors: Sequence[SemanticClass]) -> dict[int, int]:
    found = {class_id: counterpart(entry.name, donors) for class_id, entry in enumerate(classes)}
    return {class_id: source for class_id, source in found.items() if source is not None}


def _inherit_classifier(
    layer: nn.Module, donor: nn.Module, classes: Sequence[SemanticClass], donors: Sequence[SemanticClass]
) -> None:
    own, given = layer.state_dict(), donor.state_dict()
    if not classes and not donors:  # A detector without road users still has one output.
        layer.load_state_dict(given)
        return
    sources = _class_sources(classes, donors)
    outputs = 1
    if len(own["bias"]) > max(1, len(classes)):  # The context head: one more class, and several pixels for each.
        outputs = len(own["bias"]) // (len(classes) + 1)
        sources[len(classes)] = len(donors)
    channels = _in_blocks(sources, outputs)
    _copy(own["weight"], given["weight"], {1 if isinstance(layer, nn.ConvTranspose2d) else 0: channels})
    _copy(own["bias"], given["bias"], {0: channels})
    for class_id, entry in enumerate(classes):
        if class_id in sources and plain_name(entry.name) not in _names(donors):
            own["bias"][class_id * outputs : (class_id + 1) * outputs] += PART_BIAS


def _inherit_refiners(network: FoveaNet, donor: FoveaNet) -> None:
    classes = _class_sources(network.manifest.scored_classes, donor.manifest.scored_classes)
    given = donor.refiners.state_dict()
    for key, value in network.refiners.state_dict().items():
        if not key.startswith("hierarchy."):
            _copy(value, given[key], _label_axes(key, classes))
    groups = network.manifest.class_groups, donor.manifest.class_groups
    _inherit_hierarchy(network.refiners.hierarchy, donor.refiners.hierarchy, classes, *groups)


def _inherit_hierarchy(
    hierarchy: HierarchicalInference,
    donor: HierarchicalInference,
    classes: Sources,
    groups: list[list[int]],
    donor_groups: list[list[int]],
) -> None:
    """Each group's CRF comes from the donor's group that holds most of its classes. Label 0 is all other groups."""
    own, given = hierarchy.state_dict(), donor.state_dict()
    crfs, columns = {}, {}
    for group, members in enumerate(groups):
        shared = [sum(classes.get(member) in theirs for member in members) for theirs in donor_groups]
        if not any(shared):
            continue
        source = crfs[group] = shared.index(max(shared))
        labels = {0: 0}
        for label, member in enumerate(members, 1):
            if classes.get(member) in donor_groups[source]:
                labels[label] = 1 + donor_groups[source].index(classes[member])
        # Every CRF has as many labels as the largest. Its spare ones have learned settings too.
        spare = [label for label in range(hierarchy.crfs.labels) if label not in labels]
        labels |= dict(zip(spare, range(1 + len(donor_groups[source]), donor.crfs.labels), strict=False))
        for key in own:
            if key.startswith("crfs.") and key != "crfs.embed.weight":
                _copy(own[key], given[key], {0: {group: source}} | _label_axes(key, labels))
        for label, their_label in labels.items():
            columns[group * hierarchy.crfs.labels + label] = source * donor.crfs.labels + their_label
    axes: dict[str, dict[int, Sources]] = {
        "mrf_weight": {0: crfs},
        "crfs.embed.weight": {0: _in_blocks(crfs, EMBEDDING)},
        # A label that two of ours share would count twice.
        "merge": {0: classes, 1: {ours: theirs for theirs, ours in _first_takers(columns).items()}},
    }
    for key in own:
        if key in axes or not key.startswith("crfs."):
            _copy(own[key], given[key], axes.get(key, {}))


def _first_takers(sources: Sources) -> dict[int, int]:
    """For each of the donor's positions, the first of ours that takes it."""
    return {theirs: ours for ours, theirs in reversed(list(sources.items()))}


def _label_axes(key: str, labels: Sources) -> dict[int, Sources]:
    if key.endswith(".by_pair"):
        return {1: labels, 2: labels}
    return {1: labels} if key.endswith(".by_label") else {}


def _in_blocks(sources: Sources, size: int) -> dict[int, int]:
    return {ours * size + n: theirs * size + n for ours, theirs in sources.items() for n in range(size)}


def _copy(own: Tensor, given: Tensor, axes: Mapping[int, Sources]) -> None:
    """The other axes are copied whole."""
    sources = [axes.get(axis, {n: n for n in range(length)}) for axis, length in enumerate(own.shape)]
    ours = torch.meshgrid([torch.tensor(list(axis), dtype=torch.long) for axis in sources], indexing="ij")
    theirs = torch.meshgrid([torch.tensor(list(axis.values()), dtype=torch.long) for axis in sources], indexing="ij")
    own[ours] = given[theirs]
