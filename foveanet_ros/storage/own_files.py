"""Commands replace and remove files only through this module, so that they never touch one of the user's.

A file is the product's own while its bytes have a checksum that is on record. Once changed, it is the user's.
"""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.storage.checksums import checksum

STATE = ".foveanet"  # The hidden folder for records and drafts, in any folder that gets results.
_RECORDS = f"{STATE}/checksums"


class OwnFiles:
    """The files that one writer has put under `folder`, by their paths from there.

    `writer` names the record. Writers that run at the same time need different names.
    """

    def __init__(self, folder: Path, writer: str) -> None:
        self.folder = folder
        self._record = folder / _RECORDS / f"{writer}.json"
        self._checksums = _read_record(self._record)

    @property
    def names(self) -> list[str]:
        """All that are on record, even if the user has changed or deleted them."""
        return list(self._checksums)

    def adopt(self, names: Iterable[str]) -> None:
        """Takes files as they are, unless they are on record. It is for those of release 0.1.0, which kept none."""
        found = {name: _checksum(self.folder / name) for name in names if name not in self._checksums}
        if files := {name: [digest] for name, digest in found.items() if digest}:
            self._checksums |= files
            self._save()

    def is_foreign(self, name: str) -> bool:
        """Whether something of the user's has this name: a file, a folder or a link."""
        path = self.folder / name
        return os.path.lexists(path) and (name not in self._checksums or _checksum(path) not in self._checksums[name])

    def check(self, names: Iterable[str]) -> None:
        """Raises if one of them could not be written. Call it before the work, so that none is wasted."""
        for name in names:
            if self.is_foreign(name):
                why = "has changed since foveanet wrote it" if name in self._checksums else "is not foveanet's"
                raise FoveaNetError(
                    f"{self.folder / name} {why}, so it is never replaced. Move it away, or choose another --output."
                )

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Gives an empty folder. If the block succeeds, its files move into place; otherwise nothing changes."""
        (self.folder / STATE).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="draft-", dir=self.folder / STATE) as name:
            draft = Path(name)
            yield draft
            self.move_in(draft, [path.name for path in draft.iterdir()])

    def write_text(self, name: str, text: str) -> None:
        with self.writing() as draft:
            (draft / name).write_text(text, encoding="utf-8")

    def move_in(self, draft: Path, entries: list[str]) -> None:
        """Moves these files and folders from `draft`, which is on the same disk. Safe to kill at any point."""
        new = {name: _checksum(draft / name) for entry in entries for name in files_under(draft, entry)}
        old = {name: _checksum(self.folder / name) for name in new}
        self.check(name for name in new if old[name] != new[name])
        for name in new:  # The old bytes stay on record, in case the move never comes.
            self._checksums[name] = [digest for digest in (old[name], new[name]) if digest]
        self._save()
        for entry in entries:
            _move(draft / entry, self.folder / entry)

    def remove(self, names: Iterable[str]) -> None:
        """Leaves those that are the user's."""
        for name in names:
            if not self.is_foreign(name):
                (self.folder / name).unlink(missing_ok=True)
            self._checksums.pop(name, None)
        self._save()

    def _save(self) -> None:
        self._record.parent.mkdir(parents=True, exist_ok=True)
        partial = self._record.with_suffix(".new")
        partial.write_text(json.dumps(self._checksums), encoding="utf-8")
        partial.replace(self._record)


class ReportFile:
    """One text file that a command writes anew on every run. Make it before the work: it refuses a wrong path.

    `first_release` is a pattern for the whole text as release 0.1.0 wrote it.
    """

    def __init__(self, path: Path, first_release: str | None = None) -> None:
        self._name, self._files = path.name, OwnFiles(path.parent, f"reports/{path.name}")
        if first_release and path.is_file():
            text = path.read_text(encoding="utf-8", errors="replace")
            if re.fullmatch(first_release, text, re.DOTALL):
                self._files.adopt([self._name])
        self._files.check([self._name])
        with self._files.writing():  # Finds a folder that cannot be written to.
            pass

    def write(self, text: str) -> None:
        self._files.write_text(self._name, text)


def is_empty(folder: Path) -> bool:
    """Whether it is missing, or holds no more than a failed command leaves."""
    return not folder.exists() or all(path.name == STATE for path in folder.iterdir())


def files_under(folder: Path, entry: str) -> list[str]:
    """The file `entry`, or the files in that folder, by their paths from `folder`."""
    path = folder / entry
    if not path.is_dir():
        return [entry] if os.path.lexists(path) else []
    return [name for child in sorted(path.iterdir()) for name in _files_or_link(folder, f"{entry}/{child.name}")]


def recorded_files(folder: Path) -> set[str]:
    """What all writers have on record under it."""
    return {name for record in (folder / _RECORDS).rglob("*.json") for name in _read_record(record)}


def _files_or_link(folder: Path, entry: str) -> list[str]:
    return [entry] if (folder / entry).is_symlink() else files_under(folder, entry)


def _read_record(path: Path) -> dict[str, list[str]]:
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _checksum(path: Path) -> str | None:
    """None unless it is a plain file. The product makes no links."""
    return checksum(path) if path.is_file() and not path.is_symlink() else None


def _move(source: Path, target: Path) -> None:
    """A new folder appears whole. One that exists keeps what else it holds."""
    if source.is_dir() and target.is_dir():
        for child in list(source.iterdir()):
            _move(child, target / child.name)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
