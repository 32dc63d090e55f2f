"""The teacher: a vision transformer, far too slow for a vehicle, that labels frames for the small networks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import timm
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from foveanet_ros.errors import ModelError
from foveanet_ros.manifest import Manifest
from foveanet_ros.model.layers import conv_bn_relu, resize
from foveanet_ros.records import Strict
from foveanet_ros.training.parsing import ParsingStage
from foveanet_ros.training.recipe import Teaching
from foveanet_ros.training.start import from_timm

FILE_NAME = "teacher.safetensors"
LAYER_DECAY = 0.8  # Each block of the transformer learns this much slower than the next.


class Description(Strict):
    format_version: Literal[1] = 1
    manifest: Manifest
    parts: Teaching


class Teacher(nn.Module):
    """The transformer knows what things are. The first stages of a small CNN add where their edges run."""

    def __init__(self, description: Description, pretrained: bool = False) -> None:
        super().__init__()
        self.description, parts = description, description.parts
        transformer: Any = timm.create_model(parts.transformer, pretrained, num_classes=0, dynamic_img_size=True)
        detail: Any = timm.create_model(parts.detail, pretrained, features_only=True, out_indices=(-4, -3))
        self.transformer, self.detail = transformer, detail
        depth, (fine, coarse) = len(transformer.blocks), detail.feature_info.channels()
        self.taps = [depth * quarter // 4 - 1 for quarter in (1, 2, 3, 4)]
        self.reduce = conv_bn_relu(4 * transformer.embed_dim, 256, 1)
        self.blend = nn.ModuleList([conv_bn_relu(256 + coarse, 128, 3), conv_bn_relu(128 + fine, 64, 3)])
        self.classify = nn.Conv2d(64, len(description.manifest.scored_classes), 1)

    def forward(self, images: Tensor) -> Tensor:
        """Logits at stride 4."""
        patch = self.transformer.patch_embed.patch_size[0]
        fitted = resize(images, [round(side / patch) * patch for side in images.shape[2:]])
        tokens = self.transformer.forward_intermediates(fitted, self.taps, norm=True, intermediates_only=True)
        x = self.reduce(torch.cat(tokens, 1).contiguous(memory_format=torch.channels_last))
        for blend, finer in zip(self.blend, self.detail(images)[::-1], strict=True):
            x = blend(torch.cat([resize(x, finer.shape[2:]), finer], 1))
        return self.classify(x)

    def save(self, folder: Path) -> None:
        weights = {key: value.contiguous() for key, value in self.state_dict().items()}
        partial = folder / "teacher.partial"
        partial.write_bytes(save(weights, {"description": self.description.model_dump_json()}))
        partial.replace(folder / FILE_NAME)

    @classmethod
    def load(cls, folder: Path) -> "Teacher":
        path = folder / FILE_NAME
        try:
            with safe_open(path, "pt") as stored:
                description = Description.model_validate_json((stored.metadata() or {}).get("description", ""))
        except (OSError, SafetensorError, ValueError):
            raise ModelError(f"{path} is missing, damaged or from a newer release. Train a `teacher` stage.") from None
        with torch.device("meta"):
            teacher = cls(description)
        teacher.load_state_dict(load_file(path), assign=True)
        return teacher.eval()


class TeacherStage(ParsingStage):
    def prepare(self) -> nn.Module:
        description = Description(manifest=self.network.manifest, parts=self.recipe.teacher)
        with from_timm(f"the teacher {description.parts}", "Name a vision transformer and a CNN that timm has."):
            self.teacher = Teacher(description, pretrained=self.recipe.start_from != "random")
        return self.teacher.to(self.worker.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def parse(self, images: Tensor) -> Tensor:
        return self.teacher(images)

    def rates(self) -> Iterator[tuple[nn.Parameter, float]]:
        """The transformer's embeddings stay as they are."""
        for depth, block in enumerate(self.teacher.transformer.blocks[::-1]):
            for parameter in block.parameters():
                yield parameter, (self.plan.backbone_rate or self.plan.rate) * LAYER_DECAY**depth
        for name, parameter in self.teacher.named_parameters():
            if not name.startswith("transformer."):
                yield parameter, self.plan.rate

    def save(self, folder: Path) -> None:
        self.teacher.save(folder)
