"""Notices a normalisation that is evidently not the one that a network was trained with."""

from collections.abc import Sequence

import cv2
import numpy as np

from foveanet_ros.datasets.classes import CAMVID, PART_OF, VOID, plain_name
from foveanet_ros.importing.input_format import InputFormat, Normalisation
from foveanet_ros.importing.output_format import OutputFormat
from foveanet_ros.importing.probe import Probe
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.sample import Shot

USUAL = (
    Normalisation(),
    Normalisation((0.5,), (0.5,)),  # PaddleSeg and TAO.
    Normalisation((0.0,), (1.0,)),
    Normalisation((0.0,), (1.0,), white=255),
)
CLEARLY_BETTER = 0.1  # In the share of the picture that is right.
WILD_LOGIT = 200
FLAT_LOGITS = 0.05


def doubt(
    probe: Probe,
    given: InputFormat,
    output: OutputFormat,
    chosen: Normalisation,
    classes: Sequence[SemanticClass],
    street: Shot,
) -> str:
    """Why `chosen` looks wrong on the rendered street, if it does."""
    truth = cv2.resize(street.labels, probe.size, interpolation=cv2.INTER_NEAREST)
    meaning = _as_street_classes(classes)
    judged = np.isin(truth, meaning[meaning != VOID])

    def accuracy(normalisation: Normalisation) -> float:
        mask = output.mask(probe.run(street.image, normalisation)[output.name], probe.size)
        return float((meaning[mask] == truth)[judged].mean())

    if len(np.unique(truth[judged])) >= 2 and (own := accuracy(chosen)) < 1 - CLEARLY_BETTER:
        others = {other: accuracy(other) for other in _alternatives(chosen, given)}
        best = max(others, key=others.__getitem__, default=None)
        if best and others[best] > max(own + CLEARLY_BETTER, 0.5):
            return f"It gets {own:.0%} of a rendered street right, but {others[best]:.0%} with {best}"
    if output.values == "logits":
        logits = probe.run(street.image, chosen)[output.name].astype(np.float32)
        if np.abs(logits).max() > WILD_LOGIT:
            return f"Its logits reach {np.abs(logits).max():.0f}, as if its input were too large"
        if logits.std(output.spatial_axes).max() < FLAT_LOGITS:
            return "Its logits hardly depend on the picture, as if its input were too small"
    return ""


def _alternatives(chosen: Normalisation, given: InputFormat) -> list[Normalisation]:
    others = [] if given.takes_bytes else [one for one in USUAL if len(one.mean) <= given.channels]
    if given.channels == 3:
        others += [one.swapped() for one in (chosen, *others)]
    return [other for other in dict.fromkeys(others) if other != chosen]


def _as_street_classes(classes: Sequence[SemanticClass]) -> np.ndarray:
    """For each of the network's ids, the rendered street's, or VOID."""
    ids = {entry.name: class_id for class_id, entry in enumerate(CAMVID)}
    names = [plain_name(entry.name) for entry in classes]
    return np.array([ids.get(name, ids.get(PART_OF.get(name, ""), VOID)) for name in names], np.uint8)
