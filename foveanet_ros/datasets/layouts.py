"""Where each kind of data set keeps its files."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from foveanet_ros.datasets.classes import DataError

LayoutName = Literal["camvid", "cityscapes", "kitti", "folder"]
IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")


@dataclass(frozen=True)
class Files:
    """One frame's files. `name` is the stem that they share."""

    name: str
    image: Path
    labels: Path | None = None
    instances: Path | None = None
    boxes: Path | None = None
    doubts: Path | None = None
    markings: Path | None = None


def detect_layout(root: Path, split: str) -> LayoutName:
    signs: dict[LayoutName, Path] = {
        "cityscapes": root / "leftImg8bit" / split,
        "kitti": root / split / "image_2",
        "folder": root / split / "images",
        "camvid": root / f"{split}annot",
    }
    for layout, sign in signs.items():
        if sign.is_dir():
            return layout
    expected = ", ".join(f"{sign.relative_to(root)}/ ({layout})" for layout, sign in signs.items())
    raise DataError(f"{root} has no split {split!r}. Expected one of these folders in it: {expected}.")


def find_files(root: Path, split: str, layout: LayoutName, masks: str = "masks") -> list[Files]:
    """Pairs each image with its labels. A kind of label is there for every image, or for none."""
    here = root / split
    folders = {
        "camvid": {
            "image": (here, ""),
            "labels": (root / f"{split}annot", ""),
            "markings": (root / "original_labels" / split, ""),
        },
        "cityscapes": {
            "image": (root / "leftImg8bit" / split, "_leftImg8bit"),
            "labels": (root / "gtFine" / split, "_gtFine_labelIds"),
            "instances": (root / "gtFine" / split, "_gtFine_instanceIds"),
        },
        "kitti": {
            "image": (here / "image_2", ""),
            "labels": (here / "semantic", ""),
            "instances": (here / "instance", ""),
        },
        "folder": {
            "image": (here / "images", ""),
            "labels": (here / masks, ""),
            "instances": (here / "instances", ""),
            "boxes": (here / "boxes", ""),
            "doubts": (here / f"{masks}_doubts", ""),
            "markings": (here / "markings", ""),
        },
    }[layout]
    found = {kind: _by_name(*place, (".txt",) if kind == "boxes" else IMAGES) for kind, place in folders.items()}
    images = found.pop("image")
    if not images:
        raise DataError(f"{folders['image'][0]} holds no images.")
    found.get("boxes", {}).pop("classes", None)  # Labelling tools leave their class list among the boxes.
    for kind, files in found.items():
        if lonely := [path for name, path in files.items() if name not in images]:
            raise DataError(f"No image goes with {some(lonely)}. Add the image, or remove the file.")
        # YOLO leaves out the file of a frame that has no boxes.
        if files and kind != "boxes" and (lonely := [path for name, path in images.items() if name not in files]):
            raise DataError(f"{folders[kind][0]} has no {kind} for {some(lonely)}. Add them, or remove the image.")
    return [
        Files(name, image, **{kind: files.get(name) for kind, files in found.items()}) for name, image in images.items()
    ]


def some(items: Iterable[object], most: int = 5, separator: str = ", ") -> str:
    names = list(map(str, items))
    return separator.join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _by_name(folder: Path, ending: str, suffixes: tuple[str, ...]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        hidden = any(part.startswith(".") for part in relative.parts)
        if path.suffix.lower() in suffixes and path.stem.endswith(ending) and not hidden:
            name = relative.with_suffix("").as_posix().removesuffix(ending)
            if files.setdefault(name, path) != path:
                raise DataError(f"{files[name]} and {path} have the same name. Remove or rename one.")
    return files
