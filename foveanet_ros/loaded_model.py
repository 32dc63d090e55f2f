"""A model folder, opened and checked."""

from collections.abc import Collection
from pathlib import Path

from foveanet_ros.errors import FoveaNetError, ModelError
from foveanet_ros.layout import Layout
from foveanet_ros.manifest import Manifest
from foveanet_ros.result import BASELINES, Output
from foveanet_ros.runtime.graph import Graph
from foveanet_ros.runtime.plan import Plan
from foveanet_ros.storage.checksums import check_files
from foveanet_ros.storage.downloads import Download


class Model:
    """The manifest, and the graphs that its modes name. It is bound to no runtime."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = Manifest.load(folder)
        if not self.manifest.modes:
            raise ModelError(f"{folder} has no graphs. Make a model of a training run with `foveanet export`.")
        names = {step.graph for pipeline in self.manifest.modes.values() for step in pipeline.steps}
        self._graphs = {name: Graph(folder / f"{name}.onnx") for name in sorted(names)}
        self.outputs = frozenset(output for pipeline in self.manifest.modes.values() for output in pipeline.outputs)
        self._checked_downloads: set[Download] = set()
        self._check_files()
        self._check_graphs_fit()

    def layout(self, width: int, height: int) -> Layout:
        return Layout.fit(width, height, self.manifest.working_sizes)

    def plan(self, layout: Layout, mode: str) -> Plan:
        self.download(mode)
        return Plan(self.manifest.modes[mode].steps, self._graphs, layout)

    def download(self, mode: str) -> None:
        """Fetches what the mode needs and this computer lacks."""
        for download in set(self.manifest.modes[mode].downloads) - self._checked_downloads:
            download.fetch()
            self._checked_downloads.add(download)

    def usual_tensors(self, mode: str, refine: bool) -> frozenset[str]:
        """All that a node may ask of this mode."""
        outputs = self.outputs - BASELINES
        if not refine:
            outputs -= {Output.REFINED}
        return self.manifest.modes[mode].tensors_for(outputs)

    def check_has(self, outputs: Collection[Output]) -> None:
        """An output that only another mode has is None in a result. One that no mode has is a mistake."""
        if lacking := sorted(output.value for output in set(outputs) - self.outputs):
            has = ", ".join(sorted(output.value for output in self.outputs))
            raise FoveaNetError(f"The model {self.manifest.name} has no output {', '.join(lacking)}. It has {has}.")

    def _check_files(self) -> None:
        check_files(self.folder, self.manifest.checksums)
        for graph in self._graphs.values():
            if graph.path.name not in self.manifest.checksums:
                self._check_without_checksum(graph)

    def _check_without_checksum(self, graph: Graph) -> None:
        steps = [step for pipeline in self.manifest.modes.values() for step in pipeline.steps]
        if not any(step.graph == graph.name and step.outputs == graph.output_names for step in steps):
            raise ModelError(f"{graph.path} is not this model's {graph.name} graph. Copy or export the model again.")
        graph.check_weights()

    def _check_graphs_fit(self) -> None:
        for mode, pipeline in self.manifest.modes.items():
            try:
                tensors = Plan(pipeline.steps, self._graphs, self.layout(1, 1)).tensors
            except (ValueError, KeyError) as error:
                raise ModelError(
                    f"The graphs in {self.folder} do not fit the steps of mode {mode} ({error}). "
                    "Restore the manifest, or copy the model again."
                ) from None
            listed = len(self.manifest.scored_classes)
            if "scores" in tensors and (found := tensors["scores"].shape[1]) != listed:
                raise ModelError(
                    f"The manifest in {self.folder} lists {listed} classes, but its graphs have {found}. "
                    "Restore the manifest, or train and export a model with these classes."
                )
