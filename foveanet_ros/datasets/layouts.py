"""Where each kind of data set keeps its images and masks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from foveanet_ros.datasets import classes as lists
from foveanet_ros.datasets.class_file import read_text
from foveanet_ros.datasets.class_table import OWN_FILE, ClassTable, read_tables, table_files
from foveanet_ros.datasets.classes import DataError, some
from foveanet_ros.datasets.listing import (
    CVAT_DEFAULT,
    IMAGES,
    UNSPLIT,
    Files,
    Listing,
    Splits,
    is_hidden,
    role_of,
    visible_files,
)

_CAMVID = ClassTable.of_names("CamVid's list", [*(entry.name for entry in lists.CAMVID), "void"], frozenset({"void"}))
_LABEL_IDS = ClassTable.of_names("Cityscapes' list", lists.CITYSCAPES_IDS, lists.UNSCORED_IN_CITYSCAPES)
_TRAIN_IDS = ClassTable.of_names("Cityscapes' train ids", [entry.name for entry in lists.CITYSCAPES])
_MASK_ENDINGS = "_mask", "_L"  # Roboflow's and CamVid's.


@dataclass(frozen=True)
class Place:
    folder: Path
    ending: str = ""  # Of each file's stem, after the frame's name.

    def files(self, suffixes: tuple[str, ...] = IMAGES) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for path in visible_files(self.folder):
            if path.suffix.lower() in suffixes and path.stem.endswith(self.ending):
                name = path.relative_to(self.folder).with_suffix("").as_posix().removesuffix(self.ending)
                if files.setdefault(name, path) != path:
                    raise DataError(f"{files[name]} and {path} have the same name. Remove or rename one.")
        return files

    def has_pictures(self) -> bool:
        return any(path.suffix.lower() in IMAGES for path in self.folder.rglob(f"*{self.ending}.*"))


@dataclass(frozen=True)
class Places:
    """Those of one split, by the fields of `Files`."""

    layout: str
    kinds: dict[str, Place]
    usual_table: ClassTable | None = None  # What the layout implies, if the folder has no table.
    only: frozenset[str] | None = None  # The frames' names, where splits share their folders.

    def has_labels(self) -> bool:
        return self.kinds["labels"].has_pictures() or ("boxes" in self.kinds and self.kinds["boxes"].folder.is_dir())


def mask_splits(root: Path, masks: str) -> tuple[Splits, Splits]:
    """The splits that have masks or boxes, and those with only images. `masks` names a plain folder's masks."""
    labelled: Splits = {}
    unlabelled: Splits = {}
    for split, places in _candidates(root, masks):
        if split in labelled or not places.kinds["image"].folder.is_dir():
            continue
        if places.has_labels():
            labelled[split] = partial(_list, root, split, places)
        elif places.layout != "camvid" or places.kinds["labels"].folder.is_dir():  # Else any folder would be one.
            unlabelled.setdefault(split, partial(_list, root, split, places))
    return labelled, unlabelled


def _candidates(root: Path, masks: str) -> Iterator[tuple[str, Places]]:
    for images in (root / "leftImg8bit", root / "imgsFine" / "leftImg8bit"):
        for split in _subfolders(images):
            yield from _cityscapes(images / split, root / "gtFine" / split)
    yield from _voc(root)
    for split in _subfolders(root):
        here = root / split
        yield split, _kitti(here)
        yield split, _plain(here, masks)
        if masks == "masks":
            yield split, _plain(here, "labels")
        camvid = {"image": Place(here), "markings": Place(root / "original_labels" / split)}
        yield split, Places("camvid", {**camvid, "labels": Place(root / f"{split}annot")}, _CAMVID)
        yield split, Places("camvid", {**camvid, "labels": Place(root / f"{split}_labels")}, _CAMVID)
    yield UNSPLIT, _kitti(root)
    for name in (masks, "labels", "annotations") if masks == "masks" else (masks,):
        yield from _split_by_subfolder(_plain(root, name))
    for split in [*filter(role_of, _subfolders(root)), UNSPLIT]:
        if any((root / split).glob("*_mask.png")):
            yield split, Places("folder", {"image": Place(root / split), "labels": Place(root / split, "_mask")})


def _cityscapes(images: Path, fine: Path) -> Iterator[tuple[str, Places]]:
    kinds = {"image": Place(images, "_leftImg8bit"), "instances": Place(fine, "_gtFine_instanceIds")}
    for ending, table in (("_gtFine_labelIds", _LABEL_IDS), ("_gtFine_labelTrainIds", _TRAIN_IDS)):
        yield images.name, Places("cityscapes", {**kinds, "labels": Place(fine, ending)}, table)


def _kitti(here: Path) -> Places:
    folders = {"image": "image_2", "labels": "semantic", "instances": "instance"}
    return Places("kitti", {kind: Place(here / name) for kind, name in folders.items()}, _LABEL_IDS)


def _plain(here: Path, masks: str) -> Places:
    folders = {"image": "images", "labels": masks, "doubts": f"{masks}_doubts"}
    folders |= {kind: kind for kind in ("instances", "boxes", "markings")}
    return Places("folder", {kind: Place(here / name) for kind, name in folders.items()})


def _split_by_subfolder(places: Places) -> Iterator[tuple[str, Places]]:
    """`images/train/` and `masks/train/`, or else no splits."""
    splits = _subfolders(places.kinds["image"].folder)
    if not splits or not all(map(role_of, splits)):
        yield UNSPLIT, places
        return
    for split in splits:
        yield split, replace(places, kinds={kind: Place(place.folder / split) for kind, place in places.kinds.items()})


def _voc(root: Path) -> Iterator[tuple[str, Places]]:
    lists_of_frames = [path for path in visible_files(root / "ImageSets" / "Segmentation") if path.suffix == ".txt"]
    for masks in ("SegmentationClassPNG", "SegmentationClass"):  # Older Labelme keeps NumPy files in the second.
        places = Places("voc", {"image": Place(root / "JPEGImages"), "labels": Place(root / masks)})
        for path in lists_of_frames:
            names = (line.strip().strip('"').replace("\\", "/") for line in read_text(path).splitlines())
            yield path.stem, replace(places, only=frozenset(filter(None, names)))
        if not lists_of_frames:
            yield UNSPLIT, places


def _subfolders(folder: Path) -> list[str]:
    children = folder.iterdir() if folder.is_dir() else ()
    return sorted(child.name for child in children if child.is_dir() and not is_hidden(child.name))


def _list(root: Path, split: str, places: Places) -> Listing:
    """Pairs each image with its labels. A kind of label is there for every image, or for none."""
    tables = table_files(root, root / split)
    if not tables and (role_of(root.resolve().name) or root.resolve().name == CVAT_DEFAULT):  # It is itself a split.
        tables = table_files(root.resolve().parent)
    found = {kind: place.files((".txt",) if kind == "boxes" else IMAGES) for kind, place in places.kinds.items()}
    masks = set(found["labels"].values())
    images = {name: path for name, path in found.pop("image").items() if path not in masks}
    if not images:
        raise DataError(f"{places.kinds['image'].folder} holds no images.")
    found["labels"] = {_name_of_image(name, images): path for name, path in found["labels"].items()}
    found.get("boxes", {}).pop("classes", None)  # Labelling tools leave their class list among the boxes.
    if tables and places.layout == "cityscapes":
        del found["instances"]  # CVAT's need not tell objects apart.
    for files in found.values():
        if lonely := [path for name, path in files.items() if name not in images]:
            raise DataError(f"No image goes with {some(lonely)}. Add the image, or remove the file.")
    if places.only is not None:
        if missing := sorted(places.only - images.keys()):
            raise DataError(f"{root}: the split {split!r} lists {some(missing)}, but there is no such image.")
        images = {name: path for name, path in images.items() if name in places.only}
    listed = len(images)
    is_export = places.layout == "voc" or any(path.name != OWN_FILE for path in tables)
    if is_export and found["labels"]:  # Tools write no mask for a frame without shapes.
        images = {name: path for name, path in images.items() if name in found["labels"]}
    for kind, files in found.items():
        # YOLO leaves out the file of a frame that has no boxes.
        if files and kind != "boxes" and (lonely := [path for name, path in images.items() if name not in files]):
            folder = places.kinds[kind].folder
            raise DataError(f"{folder} has no {kind} for {some(lonely)}. Add them, or remove the image.")
    frames = [
        Files(name, image, **{kind: files.get(name) for kind, files in found.items()}) for name, image in images.items()
    ]
    return Listing(places.layout, frames, _table(places, tables), listed - len(frames))


def _name_of_image(mask: str, images: dict[str, Path]) -> str:
    names = (mask.removesuffix(ending) for ending in ("", *_MASK_ENDINGS))
    return next((name for name in names if name in images), mask)


def _table(places: Places, files: list[Path]) -> ClassTable | None:
    if not files:
        return places.usual_table
    table = read_tables(files)
    if places.layout == "camvid" and table.ids == _CAMVID.ids[:-1] and not table.colours:
        return replace(table, names=(*table.names, "void"), ids=_CAMVID.ids)
    is_cityscapes = places.usual_table is _LABEL_IDS and set(table.names) >= lists.UNSCORED_IN_CITYSCAPES
    return replace(table, optional=lists.UNSCORED_IN_CITYSCAPES) if is_cityscapes else table
