"""Turns the user's paths into jobs whose outputs cannot collide."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from foveanet_ros.batch.folder import OutputFolder, results_in
from foveanet_ros.batch.job import Job
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.media.bags.parts import FILE_NAME, bag_files, part_name
from foveanet_ros.media.inputs import kind_of, nothing_to_read
from foveanet_ros.media.recording import files_in


def plan(inputs: Iterable[Path], output: OutputFolder) -> list[Job]:
    """An input that is given twice is one job. A mistaken path stops the run before anything is written."""
    jobs: dict[Path, Job] = {}
    for given in inputs:
        path = as_given(given)
        found = list(_search(path, Path(), frozenset(), set())) if path.exists() else []
        if not found:
            raise nothing_to_read(given)
        if output.owns(path):
            raise FoveaNetError(f"The results would land among the inputs in {given}. Give --output its own folder.")
        for job in found:
            jobs.setdefault(job.source, job)
    return _name_apart(list(jobs.values()))


def as_given(path: Path) -> Path:
    """Absolute, but a link keeps its own name."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _search(path: Path, place: Path, above: frozenset[Path], results: set[Path]) -> Iterator[Job]:
    """`place` is the way from the given folder to the one that holds `path`. `results` are those of earlier runs."""
    if path.resolve() in above:  # A link may lead in a circle.
        return
    files = bag_files(path) or [path]
    if (kind := kind_of(path)) and not results.issuperset(files):
        states = [file.stat() for file in files if file.exists()]
        job = Job(path, kind, "", tuple(f"{state.st_size} bytes, {state.st_mtime_ns} ns" for state in states))
        yield _named(job, place / _stem(path))
    if not path.is_dir():
        return
    results.update(results_in(path))
    parts = {part_name(file) for file in files} if kind else set()
    for child in files_in(path):
        # `lost+found` is at the top of a disk, and closed to users.
        if child.name != "lost+found" and (child.is_dir() or part_name(child) not in parts):
            yield from _search(child, place / path.name if above else place, above | {path.resolve()}, results)


def _stem(path: Path) -> str:
    if path.is_dir():
        return path.name
    return name["stem"] if (name := FILE_NAME.fullmatch(path.name)) else path.stem


def _name_apart(jobs: list[Job]) -> list[Job]:
    """Namesakes are told apart by their folders, then by their suffixes, and last by a number."""
    for namesakes in _namesakes(jobs):
        folders = [jobs[position].source.parent for position in namesakes]
        if len(set(folders)) > 1:
            shared = os.path.commonpath(folders)
            for position in namesakes:
                job = jobs[position]
                jobs[position] = _named(job, job.source.parent.relative_to(shared) / _stem(job.source))
    for position in chain(*_namesakes(jobs)):
        jobs[position] = _named(jobs[position], jobs[position].name + jobs[position].source.suffix.replace(".", "_"))
    while groups := _namesakes(jobs):
        for namesakes in groups:
            for number, position in enumerate(namesakes[1:], 2):
                jobs[position] = _named(jobs[position], f"{jobs[position].name}_{number}")
    return jobs


def _namesakes(jobs: list[Job]) -> list[list[int]]:
    positions = defaultdict(list)
    for position, job in enumerate(jobs):
        positions[job.kind, job.name.casefold()].append(position)  # Some disks ignore case.
    return [group for group in positions.values() if len(group) > 1]


def _named(job: Job, name: Path | str) -> Job:
    """Masks of images keep their folders. A recording's output is a folder, which must not land in another's."""
    return replace(job, name=str(name) if job.kind == "image" else str(name).replace("/", "_"))
