"""Each stage's engine in the cache, in one file with its verdict."""

import json
import os
from typing import NamedTuple

import onnx

from foveanet_ros.errors import BackendError
from foveanet_ros.runtime.cache import CacheFolder, short_digest
from foveanet_ros.runtime.graph import Graph, Stage
from foveanet_ros.runtime.source_digest import source_digest
from foveanet_ros.runtime.tensorrt import build
from foveanet_ros.runtime.tensorrt.device import Platform
from foveanet_ros.settings import Precision


class StoredEngine(NamedTuple):
    serialised: bytes
    precision: Precision  # FP32, where the one that was asked for failed.
    checked_with: str = ""  # The driver and the code of its last check, if it has had one.
    refusal: str = ""  # Why it must not run.


class EngineStore:
    def __init__(self, platform: Platform, precision: Precision) -> None:
        level = os.environ.get("FOVEANET_BUILD_LEVEL", "3")
        if level not in list("012345"):
            raise BackendError(f"FOVEANET_BUILD_LEVEL is {level!r}. Set it to a number from 0 to 5, or unset it.")
        self.level = int(level)
        self.precision = precision
        self.folder = CacheFolder(str(platform))
        self._names: dict[Stage, str] = {}

    def read(self, stage: Stage) -> StoredEngine | None:
        if (payload := self.folder.read(self.file_name(stage))) is None:
            return None
        verdict, _, serialised = payload.partition(b"\n")
        return StoredEngine(serialised, **json.loads(verdict))

    def write(self, stage: Stage, engine: StoredEngine) -> None:
        verdict = engine._asdict()
        serialised = verdict.pop("serialised")
        self.folder.write(self.file_name(stage), json.dumps(verdict).encode() + b"\n" + serialised)

    def file_name(self, stage: Stage) -> str:
        if stage not in self._names:
            code, weights = source_digest(build.__name__), Graph(stage.path).digest
            key = short_digest(code, weights, stage.inputs, stage.outputs, stage.sizes, self.level)
            self._names[stage] = f"{stage}-{stage.precision(self.precision)}-{key}.engine"
        return self._names[stage]

    def timings_name(self, stage: Stage) -> str:
        """Twins, whose inputs and kernels have the same shapes, share a timing cache."""
        inputs = [spec for _, spec in stage.inputs]
        weights = onnx.load(stage.path, load_external_data=False).graph.initializer
        kernels = sorted(tuple(weight.dims) for weight in weights if len(weight.dims) > 1)
        return f"{short_digest(inputs, kernels or stage.path.name, stage.precision(self.precision))}.timings"
