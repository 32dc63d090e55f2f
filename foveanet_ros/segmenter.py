"""A model on a runtime: frames in, results out."""

from collections.abc import Collection

from foveanet_ros.frame import Frame, Pixels, check_size
from foveanet_ros.layout import Layout
from foveanet_ros.loaded_model import Model
from foveanet_ros.manifest import model_folder
from foveanet_ros.observation import Observation
from foveanet_ros.result import Output, Result
from foveanet_ros.runtime.choose import open_runtime
from foveanet_ros.runtime.plan import Plan
from foveanet_ros.settings import Settings
from foveanet_ros.stream import Stream


class Segmenter:
    """Holds the weights and engines that all its streams share.

    Warnings and the progress of engine builds go to the `foveanet_ros` logger.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.model = Model(model_folder(self.settings.model))
        self.manifest = self.model.manifest
        for mode in self.manifest.modes_for(self.settings.mode):  # That refuses a mode that it lacks.
            self.model.download(mode)
        self.runtime = open_runtime(self.settings, self.manifest)
        self.backend = self.runtime.name
        self._stills = self.stream()

    def segment(self, frame: Observation | Frame | Pixels, outputs: Collection[Output] | None = None) -> Result:
        """One image that is unrelated to any other. For a camera or a recording, use a stream."""
        self._stills.reset()
        return self._stills.segment(frame, outputs)

    def stream(self, ego_mask: Pixels | None = None) -> Stream:
        """`ego_mask` is 2-D, non-zero on the car's own body, and scaled to each frame."""
        return Stream(self.model, self.runtime, self.settings, ego_mask)

    def prepare(self, width: int, height: int, settings: Settings | None = None) -> None:
        """Builds and checks every engine that `mode` and `refine` can call for at this size, by default our own."""
        check_size(width, height)
        settings = settings or self.settings
        layout, modes = self.layout(width, height), self.manifest.modes_for(settings.mode)
        self.runtime.build({self.plan(layout, mode): self.model.usual_tensors(mode, settings.refine) for mode in modes})

    def layout(self, width: int, height: int) -> Layout:
        return self.model.layout(width, height)

    def plan(self, layout: Layout, mode: str) -> Plan:
        return self.model.plan(layout, mode)

    def close(self) -> None:
        """Safe from any thread. Ends engine builds at once; a frame that waits for one raises `BackendError`."""
        self.runtime.close()

    def __enter__(self) -> "Segmenter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._stills.close()
