"""The output folder: where results go, and which are finished.

A job's files are made out of sight and then moved into place, so a visible output is always whole. Its receipt says
what they were made from, or else that they may be replaced. Only the product's own files ever are.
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

from foveanet_ros.batch import first_release, layout
from foveanet_ros.batch.job import Job, Outcome, Request
from foveanet_ros.batch.topic_files import is_picture
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.manifest import model_folder
from foveanet_ros.storage.own_files import STATE, OwnFiles, files_under, recorded_files
from foveanet_ros.topics import TOPICS

_RECEIPT_VERSION = 2
_RELEASED = b"{}"


def outputs_of(job: Job) -> list[str]:
    """Its usual files and folders, relative to the output folder."""
    return layout.outputs_of(job.kind, job.name)


def results_in(folder: Path) -> set[Path]:
    """The files that runs have written, if this is an output folder."""
    if not (folder / STATE).is_dir():
        return set()
    return {folder / name for name in (*recorded_files(folder), *first_release.all_files(folder))}


class OutputFolder:
    def __init__(self, path: Path, request: Request) -> None:
        self.path = path.resolve()
        self._drafts = self.path / STATE / "drafts"
        self._request = request
        self._digest = _digest(request)

    def owns(self, path: Path) -> bool:
        """Whether results could land on or in it."""
        path = path.resolve()
        tops = (pattern.partition("/")[0] for patterns in layout.LAYOUT.values() for pattern in patterns)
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
        """Refuses, before any work, to go on where other files are in the way."""
        to_replace = [job for job in jobs if overwrite or not self._receipt(job)]
        for job in to_replace:
            self._refuse_foreign_files(job)
        for job in to_replace:
            existing = [name for name in self._own_files(job).names if (self.path / name).exists()]
            if existing and overwrite:
                self._release(job)
            elif existing and not self._is_released(job):
                raise FoveaNetError(
                    f"{self.path / existing[0]} exists, and was not made from {job.source} as it is now, with these "
                    "options. Choose another --output, or add --overwrite to replace it."
                )

    def finished(self, job: Job) -> Outcome | None:
        if not (outcome := self._receipt(job)):
            return None
        names = *outcome.outputs, *OwnFiles(self.path, _label(job)).names
        return outcome if all((self.path / name).exists() for name in names) else None

    def new_draft(self) -> Path:
        """An empty folder, to be laid out as this one is."""
        if not self._drafts.is_dir():
            raise FoveaNetError(f"This machine does not see the run in {self.path}. Put it on a shared disk.")
        return Path(tempfile.mkdtemp(dir=self._drafts))

    def commit(self, job: Job, draft: Path, outcome: Outcome) -> None:
        """Safe to kill at any point."""
        own = self._own_files(job)
        files = [name for entry in sorted(draft.iterdir()) for name in files_under(draft, entry.name)]
        outcome.outputs = files if job.kind == "image" else outputs_of(job)
        if self._receipt(job):  # The user has deleted some outputs, and may have edited the rest.
            for name in files:
                if (self.path / name).exists():
                    (draft / name).unlink()
        else:
            own.check(files)
            self._release(job)
            self._clear(job, own)
        own.move_in(draft, [name for name in outcome.outputs if (draft / name).exists()])
        if not outcome.is_final:
            return
        receipt = draft / "receipt"
        receipt.write_text(json.dumps({"made_from": self._ingredients(job), "outcome": asdict(outcome)}))
        receipt.replace(self._receipt_path(job))

    def _own_files(self, job: Job) -> OwnFiles:
        own = OwnFiles(self.path, _label(job))
        own.adopt(first_release.files_of(self.path, job.kind, job.name, self._receipt_path(job)))
        return own

    def _refuse_foreign_files(self, job: Job) -> None:
        own, outputs = self._own_files(job), outputs_of(job)
        if job.kind != "image" and not self._receipt_path(job).exists():  # It may be the user's own recording.
            own.check(name for name in outputs if files_under(self.path, name) and not own.names)
        files = [*layout.result_files(self.path, job.kind, outputs), *own.names]
        if job.kind == "image":
            files += [
                f"{name}/{job.name}.{'png' if is_picture(TOPICS[name]) else 'csv'}" for name in self._request.also
            ]
        own.check(name for name in files if self._request.overlay or not layout.needs_overlay_option(name))

    def _clear(self, job: Job, own: OwnFiles) -> None:
        """Removes the earlier results, and the folder that this empties, so that it comes back whole."""
        if not (names := own.names):
            return
        own.remove(names)
        if job.kind != "image":
            # The last two parents are shared: the folder of its kind, and the output folder.
            for folder in sorted({parent for name in names for parent in Path(name).parents[:-2]}, reverse=True):
                with suppress(OSError):
                    (self.path / folder).rmdir()

    def _receipt_path(self, job: Job) -> Path:
        return self.path / STATE / f"{_label(job)}.json"

    def _receipt(self, job: Job) -> Outcome | None:
        """None unless it is for this very input and request."""
        with suppress(OSError, ValueError, LookupError, TypeError, FoveaNetError):
            receipt = json.loads(self._receipt_path(job).read_bytes())
            made_from = receipt["made_from"]
            if made_from["format_version"] == 1:
                is_shipped = self._request.settings.model is None and not self._request.ego_masks
                made_from = first_release.upgraded(
                    made_from, self._digest if is_shipped else None, self._request.settings
                )
            if made_from == self._ingredients(job):
                return Outcome(**receipt["outcome"])
        return None

    def _release(self, job: Job) -> None:
        receipt = self._receipt_path(job)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.with_suffix(".new").write_bytes(_RELEASED)  # An empty one would pass for release 0.1.0's.
        receipt.with_suffix(".new").replace(receipt)

    def _is_released(self, job: Job) -> bool:
        return self._receipt_path(job).is_file() and self._receipt_path(job).read_bytes() in (_RELEASED, b"")

    def _ingredients(self, job: Job) -> dict[str, Any]:
        request = self._request
        geometry = request.mount.model_dump(exclude_defaults=True) | request.ground.model_dump(exclude_defaults=True)
        if request.lidar:
            geometry["lidar"] = request.lidar
        return {
            **({"geometry": geometry} if geometry else {}),  # Older receipts have no such key.
            "format_version": _RECEIPT_VERSION,
            "source": str(job.source.resolve()),
            "files": list(job.files),
            "settings": request.settings.model_dump(exclude={"model"}),
            "model_and_ego_mask": self._digest,
            "overlay": request.overlay or job.kind == "video",
            "topics": [request.cameras, sorted(request.also)] if job.kind == "bag" else sorted(request.also) or None,
        }


def _label(job: Job) -> str:
    return f"{job.kind}s/{job.name}"


def _digest(request: Request) -> str:
    """By content, since a model that is trained again keeps its path and its size."""
    digest = hashlib.sha256()
    for camera, ego_mask in sorted(request.ego_masks.items()):
        digest.update(camera.encode() + ego_mask.tobytes())
    for file in sorted(model_folder(request.settings.model).iterdir()):
        if file.is_file() and file.suffix != ".md":
            digest.update(file.read_bytes())
    return digest.hexdigest()
