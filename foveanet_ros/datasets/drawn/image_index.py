"""Finds the image that a label file names, though its path was written on another computer."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from unicodedata import normalize
from urllib.parse import unquote

from foveanet_ros.datasets.classes import DataError, some
from foveanet_ros.datasets.listing import IMAGES, role_among


class ImageIndex:
    def __init__(self, root: Path, files: Sequence[Path]) -> None:
        self.root = root
        self.images = [path for path in files if path.suffix.lower() in IMAGES]
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.images:
            self._by_stem[_plain(path.stem)].append(path)

    def beside(self, written: str, source: Path) -> Path | None:
        """At the path as written, or else under the label file's own name."""
        path = source.parent / PureWindowsPath(written).as_posix()
        if path.suffix.lower() in IMAGES and path.is_file():
            namesakes = self._by_stem.get(_plain(path.stem), [])
            return next((known for known in namesakes if known.samefile(path)), path)
        twins = [known for known in self._by_stem.get(_plain(source.stem), []) if known.parent == source.parent]
        return twins[0] if len(twins) == 1 else None

    def find(self, written: str, source: Path, split: str = "") -> Path:
        """Of the images with its name, the one whose folders agree best with `written`, `split` and `source`."""
        path = PureWindowsPath(written)
        stems = path.stem, path.name, unquote(path.stem)  # A video's frames are named without a suffix.
        namesakes = next(filter(None, (self._by_stem.get(_plain(stem)) for stem in stems)), [])
        if not namesakes:
            outside = source.parent / path.as_posix()
            if outside.is_file():
                return outside
            raise DataError(f"{source} labels {written}, which is not in {self.root}. Export the images too.")

        def likeness(image: Path) -> tuple[int, bool, int, bool, int]:
            return (
                _in_common(image.parent.parts[::-1], path.parent.parts[::-1]),
                role_among(image.relative_to(self.root).parent.parts) == split,
                _in_common(image.parent.parts, source.parent.parts),
                _plain(image.name) == _plain(path.name),
                -len(image.parts),
            )

        best = max(map(likeness, namesakes))
        found = [image for image in namesakes if likeness(image) == best]
        if len(found) > 1:
            raise DataError(f"{source} labels {written}, which could be {some(found, separator=' or ')}. Remove one.")
        return found[0]


def _in_common(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(takewhile(bool, (_plain(one) == _plain(other) for one, other in zip(first, second, strict=False))))


def _plain(name: str) -> str:
    return normalize("NFC", name).casefold()  # Windows ignores case, and macOS splits accents off.
