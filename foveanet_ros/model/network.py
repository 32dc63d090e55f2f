"""All of a model's weights, and the folder that stores them."""

from itertools import chain
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from foveanet_ros.errors import ModelError
from foveanet_ros.manifest import Manifest
from foveanet_ros.model import heads
from foveanet_ros.model.adapter import adapters
from foveanet_ros.model.context import DINOV2, ContextHead, Transformer
from foveanet_ros.model.detector import Detector
from foveanet_ros.model.enet import ENet
from foveanet_ros.model.fcn import TwoBranchFCN
from foveanet_ros.model.pen import PEN
from foveanet_ros.model.refiners import Refiners
from foveanet_ros.storage.checksums import check_files

RANGES = "input_ranges.safetensors"


class FoveaNet(nn.Module):
    """Each part has a file of its own, so that retraining a head leaves the trunk's file as it is."""

    def __init__(self, manifest: Manifest, pretrained: bool = False) -> None:
        super().__init__()
        if manifest.architecture is None:
            raise ModelError(f"{manifest.name} was imported, so it has no PyTorch form. Train it with its own tools.")
        self.manifest = manifest.model_copy(update={"modes": {}, "checksums": {}})  # Only exporting makes graphs.
        classes = len(manifest.network_classes)
        self.fcn = TwoBranchFCN(classes, manifest.architecture, pretrained)
        self.enet = ENet(classes)
        self.pen = PEN(self.fcn.trunk, manifest.architecture, pretrained)
        self.detector = Detector(TwoBranchFCN.FEATURES, max(1, len(manifest.road_users)))
        self.refiners = Refiners(manifest)
        self.fcn_head = heads.fcn_head(self.fcn.trunk.feature_info.channels()) if manifest.has_cues else None
        self.enet_head = heads.ENetHead() if manifest.has_cues else None
        self.context_head = ContextHead(classes) if "context" in manifest.heads else None
        self.adapters = adapters(manifest) if manifest.adaptations else None
        self.parts = [name for name, _ in self.named_children()]
        self.downloaded = nn.ModuleDict()  # Not ours, so no part: never trained and never saved.
        self.input_ranges: dict[str, Tensor] = {}  # Of a calibrated model.

    def transformer(self) -> nn.Module:
        """Downloaded and loaded on first use."""
        if "transformer" not in self.downloaded:
            self.downloaded["transformer"] = Transformer(DINOV2.fetch()).eval()
        return self.downloaded["transformer"]

    def calibrate(self, input_ranges: dict[str, Tensor]) -> None:
        self.input_ranges = input_ranges
        self.manifest = self.manifest.model_copy(update={"calibrated": bool(input_ranges)})

    @classmethod
    def load(cls, folder: Path) -> "FoveaNet":
        manifest = Manifest.load(folder)
        check_files(folder, {name: known for name, known in manifest.checksums.items() if not name.endswith(".onnx")})
        network = cls(manifest)
        for name in network.parts:
            network.load_part(name, folder)
        if manifest.calibrated:
            network.calibrate(_read(folder / RANGES))
        return network.eval()

    def load_part(self, name: str, folder: Path) -> None:
        path, own = folder / f"{name}.safetensors", weights(self.get_submodule(name))
        stored = _read(path)
        for key in sorted(own.keys() | stored.keys()):
            if key not in own or key not in stored or own[key].shape != stored[key].shape:
                raise ModelError(f"{path} does not fit the manifest's classes and architecture, first at {key}.")
            own[key].detach().copy_(stored[key])

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in self.parts:
            self.save_part(name, folder)
        if self.input_ranges:
            (folder / RANGES).write_bytes(save(self.input_ranges))
        self.manifest.save(folder)

    def save_part(self, name: str, folder: Path) -> None:
        """Kernels are stored in FP16. The file appears whole or not at all."""
        stored = {
            key: value.detach().to("cpu", torch.float16 if value.ndim == 4 else value.dtype).contiguous()
            for key, value in weights(self.get_submodule(name)).items()
        }
        partial = folder / f"{name}.partial"
        partial.write_bytes(save(stored))
        partial.replace(partial.with_suffix(".safetensors"))


def _read(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"Cannot read {path} ({error}). Copy or export the model again.") from None


def weights(module: nn.Module) -> dict[str, Tensor]:
    """Like `state_dict`, but a shared tensor appears once."""
    stored = module.state_dict().keys()
    return {key: value for key, value in chain(module.named_parameters(), module.named_buffers()) if key in stored}
