"""A model on a runtime: frames in, results out."""

import weakref
from collections.abc import Collection

from foveanet_ros.errors import ModelError
from foveanet_ros.frame import Frame, Pixels, check_size
from foveanet_ros.layout import Layout
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.pipeline import STEPS, steps_for
from foveanet_ros.result import Output, Result
from foveanet_ros.runtime.choose import open_runtime
from foveanet_ros.runtime.graph import Graph
from foveanet_ros.runtime.plan import Plan
from foveanet_ros.settings import Mode, Settings
from foveanet_ros.stream import Stream


class Segmenter:
    """Holds the weights and engines that all its streams share.

    Warnings and the progress of engine builds go to the `foveanet_ros` logger.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        folder = model_folder(self.settings.model)
        self.manifest = Manifest.load(folder)
        names = {step.graph for steps in STEPS.values() for step in steps}
        self._graphs = {name: Graph(folder / f"{name}.onnx") for name in sorted(names)}
        classes = self.plan(self.layout(1, 1), "fast").tensors["scores"].shape[1]
        if classes != len(self.manifest.classes):
            raise ModelError(
                f"The manifest in {folder} lists {len(self.manifest.classes)} classes, but its graphs have {classes}. "
                "Restore the manifest, or train and export a model with these classes."
            )
        self.runtime = open_runtime(self.settings)
        self.backend = self.runtime.name
        self._stills = Stream(weakref.proxy(self))  # A cycle would keep the weights until the next collection.

    def segment(self, frame: Frame | Pixels, outputs: Collection[Output] | None = None) -> Result:
        """One image that is unrelated to any other. For a camera or a recording, use a stream."""
        self._stills.reset()
        return self._stills.segment(frame, outputs)

    def stream(self, ego_mask: Pixels | None = None) -> Stream:
        """`ego_mask` is 2-D, non-zero on the car's own body, and scaled to each frame."""
        return Stream(self, ego_mask)

    def prepare(self, width: int, height: int, settings: Settings | None = None) -> None:
        """Builds every engine that `mode` and `refine` can call for at this camera size, by default for our own."""
        check_size(width, height)
        settings = settings or self.settings
        tensors = ["mask", "window", "confidence", "boxes", *["refined"] * settings.refine]
        plans = [self.plan(self.layout(width, height), mode) for mode in settings.modes]
        self.runtime.build({plan.stages[step] for plan in plans for step in steps_for(tensors, plan.steps)})

    def layout(self, width: int, height: int) -> Layout:
        return Layout.fit(width, height, self.manifest.working_sizes)

    def plan(self, layout: Layout, mode: Mode) -> Plan:
        return Plan(STEPS[mode], self._graphs, layout)

    def close(self) -> None:
        """Safe from any thread. Ends engine builds at once; a frame that waits for one raises `BackendError`."""
        self.runtime.close()

    def __enter__(self) -> "Segmenter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._stills.close()
