"""Which files make up a bag."""

import re
from contextlib import suppress
from pathlib import Path

import yaml

from foveanet_ros.media.recording import files_in

FILE_NAME = re.compile(r"(?P<stem>.+)\.(?P<format>mcap|db3|bag)(?P<wrapping>\.zstd?|\.active)?", re.IGNORECASE)


def bag_files(path: Path) -> list[Path]:
    """The files of the one bag at `path`, in order, with those that it lists but lacks. Empty if it is no bag."""
    if not path.is_dir():
        return [path] if FILE_NAME.fullmatch(path.name) else []
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError):
        metadata = yaml.safe_load((path / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
        listed = [path / Path(name).name for name in metadata["relative_file_paths"]]
        if all(FILE_NAME.fullmatch(file.name) for file in listed):
            files = _with_unlisted_parts(listed, path)
            if any(file.exists() for file in files):
                return files
    return _without_metadata(path)


def part_name(file: Path) -> str:
    """The same for x.db3 and x.db3.zstd, which hold the same messages."""
    name = FILE_NAME.fullmatch(file.name)
    return f"{name['stem']}.{name['format']}" if name else file.name


def _with_unlisted_parts(listed: list[Path], folder: Path) -> list[Path]:
    """The metadata can be older than the last parts, as after a crash."""
    parts = {part_name(file): file for file in listed}
    first = FILE_NAME.fullmatch(listed[0].name)
    assert first
    series = re.compile(rf"{re.escape(re.sub(r'_[0-9]+$', '', first['stem']))}(?:_[0-9]+)?\.{first['format']}")
    for file in files_in(folder):
        name = part_name(file)
        if series.fullmatch(name) and file.is_file() and not (name in parts and parts[name].exists()):
            parts[name] = file
    return list(parts.values()) if len(parts) == len(listed) else sorted(parts.values(), key=_part_number)


def _part_number(file: Path) -> int:
    number = re.search(r"_([0-9]+)\.\w+$", part_name(file))
    return int(number[1]) if number else -1


def _without_metadata(folder: Path) -> list[Path]:
    """A recorder writes the metadata last. Until then its folder holds only files that are named after it."""
    part = re.compile(rf"({re.escape(folder.resolve().name)}(?:_\d+)?)\.(?:mcap|db3)(?:\.zstd)?")
    files: dict[str, Path] = {}
    for file in files_in(folder):
        if name := part.fullmatch(file.name):
            files.setdefault(name[1], file)  # Of x.db3 and x.db3.zstd, the second may be unfinished.
        elif not file.name.endswith(("metadata.yaml", "-wal", "-shm", "-journal")):
            return []
    return list(files.values())
