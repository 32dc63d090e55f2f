"""Imports and starts TensorRT, with its messages in our log and its failures as our errors."""

import logging
import threading
from pathlib import Path
from typing import Any

from foveanet_ros.errors import BackendError

log = logging.getLogger(__name__)
JETSON_RELEASE = Path("/etc/nv_tegra_release")


def install_remedy() -> str:
    if JETSON_RELEASE.exists():
        return (
            "On a Jetson, TensorRT comes with `sudo apt install nvidia-jetpack`, never from pip. "
            "Step 2 of docs/setup.md has the pip line for the rest."
        )
    return (
        "With an NVIDIA GPU, run `pip install '.[tensorrt]'` in the project's folder, or follow step 2 of "
        "docs/setup.md. Then run `foveanet doctor`."
    )


class TensorRTLibrary:
    """TensorRT keeps the first logger that it is given, so make one of these in a process."""

    def __init__(self, trt: Any) -> None:
        self.trt = trt
        self.version: str = trt.__version__
        self._errors = threading.local()
        receive = self._receive

        class Logger(trt.ILogger):
            def log(self, severity: Any, message: str) -> None:
                receive(severity, message.strip())

        self.logger = Logger()

    def start(self, kind: Any) -> Any:
        """A `trt.Runtime` or a `trt.Builder`."""
        try:
            return kind(self.logger)
        except TypeError:  # How the bindings report a null pointer.
            raise BackendError(
                f"TensorRT {self.version} cannot start CUDA ({self.last_error()}). It must be built for a CUDA no "
                f"newer than the one that `nvidia-smi` shows, so uninstall any other. {install_remedy()}"
            ) from None

    def last_error(self) -> str:
        """Why this thread's last call failed. The call itself only returns None or False."""
        return "; ".join(vars(self._errors).pop("messages", ["it gave no reason"]))

    def _receive(self, severity: Any, message: str) -> None:
        severities = self.trt.ILogger.Severity
        if int(severity) <= int(severities.ERROR):
            vars(self._errors).setdefault("messages", []).append(message)
        if int(severity) <= int(severities.WARNING):
            log.warning("TensorRT: %s", message)
