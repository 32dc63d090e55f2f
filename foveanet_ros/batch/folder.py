"""The output folder: where results go, and which are finished.

A job's files are made out of sight and then moved into place, so a visible output is always whole. Its receipt says
what they were made from. An empty receipt says that they may be replaced.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from foveanet_ros.batch.job import Job, Outcome, Request
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.manifest import model_folder

FORMAT_VERSION = 1
_STATE = ".foveanet"
_LAYOUT = {
    "image": ("masks/{}.png", "foveas/{}.csv", "overlays/{}.jpg"),
    "video": ("videos/{}",),
    "bag": ("bags/{}",),
}


def outputs_of(job: Job) -> list[str]:
    """All that it may write, relative to the output folder."""
    return [pattern.format(job.name) for pattern in _LAYOUT[job.kind]]


def holds_results(folder: Path) -> bool:
    return (folder / _STATE).is_dir()


class OutputFolder:
    def __init__(self, path: Path, request: Request) -> None:
        self.path = path.resolve()
        self._drafts = self.path / _STATE / "drafts"
        self._request = request
        self._digest = _digest(request)

    def owns(self, path: Path) -> bool:
        """Whether results could land on or in it."""
        path = path.resolve()
        tops = (pattern.partition("/")[0] for patterns in _LAYOUT.values() for pattern in patterns)
        return path == self.path or any(path.is_relative_to(self.path / top) for top in tops)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other runs out, and clears away the drafts of this run and of a killed one."""
        self._drafts.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._drafts.with_name("lock")).acquire(blocking=False)
        except Timeout:
            raise FoveaNetError(f"Another run is writing to {self.path}. Wait, or choose another --output.") from None
        with lock:
            shutil.rmtree(self._drafts, ignore_errors=True)
            self._drafts.mkdir(exist_ok=True)
            try:
                yield
            except OSError as error:
                raise FoveaNetError(
                    f"The run in {self.path} has stopped: {error}. Mend that, and the same command resumes it."
                ) from None
            finally:
                shutil.rmtree(self._drafts, ignore_errors=True)

    def claim(self, jobs: Sequence[Job], overwrite: bool) -> None:
        """Refuses, before any work, to go on where something else's files are in the way."""
        for job in jobs:
            existing = [name for name in outputs_of(job) if (self.path / name).exists()]
            if existing and overwrite:
                self._release(job)
            elif existing and not self._is_released(job) and not self._receipt(job):
                raise FoveaNetError(
                    f"{self.path / existing[0]} exists, and was not made from {job.source} as it is now, with these "
                    "options. Choose another --output, or add --overwrite to replace it."
                )

    def finished(self, job: Job) -> Outcome | None:
        outcome = self._receipt(job)
        return outcome if outcome and all((self.path / name).exists() for name in outcome.outputs) else None

    def new_draft(self) -> Path:
        """An empty folder, to be laid out as this one is."""
        if not self._drafts.is_dir():
            raise FoveaNetError(f"This machine does not see the run in {self.path}. Put it on a shared disk.")
        return Path(tempfile.mkdtemp(dir=self._drafts))

    def commit(self, job: Job, draft: Path, outcome: Outcome) -> None:
        """Safe to kill at any point."""
        only_missing = self._receipt(job) is not None  # The user deleted some outputs, and may have edited the rest.
        self._release(job)
        for position, name in enumerate(outputs_of(job)):
            made, target = draft / name, self.path / name
            if target.exists() and not only_missing:
                target.rename(draft / f"replaced-{position}")
            if made.exists():
                outcome.outputs.append(name)
                if not target.exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    made.rename(target)
        receipt = draft / "receipt"
        receipt.write_text(json.dumps({"made_from": self._ingredients(job), "outcome": asdict(outcome)}))
        receipt.replace(self._receipt_path(job))

    def _receipt_path(self, job: Job) -> Path:
        return self.path / _STATE / f"{job.kind}s" / f"{job.name}.json"

    def _receipt(self, job: Job) -> Outcome | None:
        """None unless it is for this very input and request."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            receipt = json.loads(self._receipt_path(job).read_bytes())
            if receipt["made_from"] == self._ingredients(job):
                return Outcome(**receipt["outcome"])
        return None

    def _release(self, job: Job) -> None:
        self._receipt_path(job).parent.mkdir(parents=True, exist_ok=True)
        self._receipt_path(job).write_bytes(b"")

    def _is_released(self, job: Job) -> bool:
        return self._receipt_path(job).is_file() and not self._receipt_path(job).stat().st_size

    def _ingredients(self, job: Job) -> dict[str, Any]:
        request = self._request
        return {
            "format_version": FORMAT_VERSION,
            "source": str(job.source.resolve()),
            "files": list(job.files),
            "settings": request.settings.model_dump(exclude={"model"}),
            "model_and_ego_mask": self._digest,
            "overlay": request.overlay or job.kind == "video",
            "topics": [request.cameras, sorted(request.also)] if job.kind == "bag" else None,
        }


def _digest(request: Request) -> str:
    """By content, since a model that is trained again keeps its path and its size."""
    digest = hashlib.sha256(b"" if request.ego_mask is None else request.ego_mask.tobytes())
    for file in sorted(model_folder(request.settings.model).iterdir()):
        if file.is_file() and file.suffix != ".md":
            digest.update(file.read_bytes())
    return digest.hexdigest()
