"""Says what a model will lack because some of its parts never learned its classes."""

import logging

from foveanet_ros.errors import ModelError
from foveanet_ros.manifest import Manifest
from foveanet_ros.model.modes import SCORING_PARTS, modes, trained_modes

logger = logging.getLogger(__name__)

_EFFECTS = {
    "pen": "the fovea and the heatmap are arbitrary",
    "detector": "the boxes are unreliable",
    "refiners": "refining may not help",
}


def check_readiness(manifest: Manifest) -> None:
    """Raises `ModelError` if it would have no mode."""
    declared = trained_modes(manifest)
    if not declared:
        raise ModelError(
            f"{manifest.name} has no mode, because these parts have not learned its classes: "
            f"{', '.join(manifest.untrained)}. Train a stage for each, or at least for fcn or enet."
        )
    for mode in modes(manifest):
        if mode not in declared:
            parts = " and ".join(part for part in SCORING_PARTS[mode] if part in manifest.untrained)
            logger.warning(
                "Mode %s is left out, since %s never learned these classes. Set `mode` to %s.",
                *(mode, parts, " or ".join(declared)),
            )
    for part in manifest.untrained:
        if part in _EFFECTS:
            logger.warning("No stage has trained %s for these classes, so %s.", part, _EFFECTS[part])
