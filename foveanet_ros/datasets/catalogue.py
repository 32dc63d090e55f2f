"""Recognises what kind of data set a folder is, and lists the frames of a split."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from foveanet_ros.datasets.classes import DataError
from foveanet_ros.datasets.drawn.splits import drawn_splits
from foveanet_ros.datasets.layouts import mask_splits
from foveanet_ros.datasets.listing import CVAT_DEFAULT, UNSPLIT, Files, Listing, is_hidden, role_of


class Catalogue:
    """`masks` names a plain folder's masks."""

    def __init__(self, root: Path, masks: str = "masks") -> None:
        if not root.is_dir():
            problem = "is a file. Give the folder that holds images and labels, unzipped" if root.exists() else ""
            raise DataError(f"{root} {problem or 'does not exist. Check the path'}.")
        self.name = root.name
        labelled, unlabelled = mask_splits(root, masks)
        inner = root
        while not labelled and (child := _only_subfolder(inner)):  # As an archive unpacks.
            inner = child
            labelled, _ = mask_splits(inner, masks)
        self.root = inner if labelled else root
        labelled = labelled or drawn_splits(root)
        roles = set(map(role_of, labelled)) - {UNSPLIT}
        self._splits = {name: lister for name, lister in unlabelled.items() if role_of(name) not in roles} | labelled
        self.labelled = list(labelled or unlabelled)

    def __contains__(self, split: str) -> bool:
        return split in self._splits

    def with_role(self, role: str) -> list[str]:
        """The labelled splits that are `train`, `val`, `test` or UNSPLIT by their names."""
        return [role] if role and role in self.labelled else [name for name in self.labelled if role_of(name) == role]

    def choose(self, split: str | None) -> list[str]:
        """By default `val`, or else all. A folder without splits serves whole as `train` or `val`."""
        if split is None:
            chosen = self.with_role("val") or self.labelled
        elif split in self._splits:
            chosen = [split]
        elif role := role_of(split):
            is_whole = split == "train" or (split == "val" and set(self.labelled) <= {UNSPLIT, CVAT_DEFAULT})
            chosen = self.with_role(role) or (self.with_role(UNSPLIT) if is_whole else [])
        else:
            chosen = []
        if not chosen:
            raise self.lacks(split or "val")
        return chosen

    def lacks(self, split: str) -> DataError:
        if named := [name for name in self._splits if name]:
            return DataError(
                f"{self.root} has no split {split!r}, such as {split}/images/ would be. It has {', '.join(named)}."
            )
        if self._splits:
            return DataError(f"{self.root} has no split {split!r}, nor any other. Name none, to take all its frames.")
        return DataError(
            f"{self.root} has no split {split!r}, and no labels of a known kind. Expected images/ and masks/, also as "
            f"{split}/images/; COCO, Labelme, CVAT, Pascal VOC or YOLO polygons; or CamVid, Cityscapes or KITTI."
        )

    def listing(self, splits: Sequence[str]) -> Listing:
        """Their frames, each once."""
        parts = [self._splits[split]() for split in splits]
        frames: dict[Path, Files] = {}
        for split, part in zip(splits, parts, strict=True):
            if (part.layout, _meaning(part)) != (parts[0].layout, _meaning(parts[0])):
                raise DataError(f"{self.root}: {splits[0]} and {split} are labelled differently. Choose one split.")
            for files in part.files:
                frames.setdefault(files.image, replace(files, name=f"{split}/{files.name}") if parts[1:] else files)
        if not frames:
            raise DataError(f"{self.root}: no frame of {', '.join(splits) or 'it'} has a label. Label some.")
        return replace(parts[0], files=list(frames.values()), unlabelled=sum(part.unlabelled for part in parts))


def _meaning(listing: Listing) -> object:
    return listing.table and replace(listing.table, source="")


def _only_subfolder(folder: Path) -> Path | None:
    children = [child for child in folder.iterdir() if not is_hidden(child.name)]
    return children[0] if len(children) == 1 and children[0].is_dir() and not children[0].is_symlink() else None
