"""Holds a model folder's graphs against the PyTorch modules they came from."""

from pathlib import Path

import torch

from foveanet_ros.errors import ModelError
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import AUTO
from foveanet_ros.model.eager import EagerPipeline
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.result import Output
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings

MIN_AGREEMENT = 0.995
_MASKS = Output.MASK, Output.REFINED, Output.PLAIN_REFINED


def verify(folder: Path, picture: Pixels) -> dict[str, float]:
    """For each mode and mask, the share of pixels on which both agree. Raises `ModelError` if one is too low."""
    network, agreement = FoveaNet.load(folder), {}
    settings = Settings(model=folder, mode=AUTO, backend="cpu", precision="fp32")
    with Segmenter(settings) as segmenter, torch.no_grad():
        layout = segmenter.layout(picture.shape[1], picture.shape[0])
        for mode, pipeline in segmenter.manifest.modes.items():
            names = [output.value for output in _MASKS if output in pipeline.outputs]
            expected = EagerPipeline(network, layout, mode).tensors(torch.from_numpy(picture), names)
            result = segmenter.stream().segment(picture, _MASKS, mode=mode)
            for name in names:
                agreement[f"{mode} {name}"] = float((getattr(result, name) == expected[name][0, 0].numpy()).mean())
    if wrong := [f"{name}: {share:.1%}" for name, share in agreement.items() if share < MIN_AGREEMENT]:
        raise ModelError(
            f"The exported graphs agree with PyTorch on too few pixels ({', '.join(wrong)}). "
            "The backbone may use an operator that does not export; try another."
        )
    return agreement
