"""Reads a picture of labels, whether it holds ids, a palette or colours."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from foveanet_ros.datasets.class_table import ClassTable, Colour
from foveanet_ros.datasets.classes import VOID, DataError, counterpart, some
from foveanet_ros.errors import FrameError
from foveanet_ros.frame import Pixels, check_size
from foveanet_ros.manifest import SemanticClass

_BLACK = (0, 0, 0)
_MOST_COLOURS = 1 << 16


def open_picture(path: Path) -> Image.Image:
    """Unlike OpenCV, Pillow gives a palette's indices."""
    try:
        with Image.open(path) as picture:
            if picture.format == "JPEG":
                raise DataError(
                    f"{path} is a JPEG, whose compression changes ids. Save it again from its source as PNG."
                )
            check_size(*picture.size)
            picture.load()
            return picture.copy() if picture.format == "TIFF" else ImageOps.exif_transpose(picture)
    except (OSError, SyntaxError, Image.DecompressionBombError, FrameError):
        raise DataError(f"{path} is damaged, or is not an image. Replace or remove it.") from None


def numbers_in(picture: Image.Image) -> NDArray[Any] | None:
    """One number for each pixel, unless the picture holds colours."""
    values = np.asarray(picture)
    if values.ndim == 2:
        return values.astype(np.uint8) if values.dtype == bool else values
    is_grey = values.shape[2] == 2 or (values[..., 1:3] == values[..., :1]).all()
    return values[..., 0] if is_grey else None


class MaskReader:
    """Gives each pixel's position in `table.names`, or VOID. `classes` lend their colours to a table without any."""

    def __init__(self, table: ClassTable, classes: Sequence[SemanticClass]) -> None:
        self._table = table
        self._positions = np.full(256, -1, np.int16)
        self._positions[VOID] = VOID
        for position, class_id in enumerate(table.ids):
            if class_id <= VOID:
                self._positions[class_id] = position
        self._palettes = [table.colours] if table.colours else [_borrowed(table, classes), _voc_palette(table.ids)]

    def read(self, path: Path) -> Pixels:
        picture = open_picture(path)
        numbers = numbers_in(picture)
        # An optimiser may reorder a palette, and a colour may be grey, so colours that the table lists come first.
        may_hold_colours = numbers is None or (self._table.colours and picture.mode in ("P", "RGB", "RGBA"))
        if may_hold_colours and (positions := self._from_colours(picture, path)) is not None:
            return positions
        if numbers is None:
            raise self._strange_colours(picture, path)
        positions = self._from_ids(numbers, path)
        if picture.mode in ("RGBA", "LA"):
            positions[np.asarray(picture.getchannel("A")) == 0] = VOID
        return positions

    def _from_ids(self, numbers: NDArray[Any], path: Path) -> Pixels:
        if not self._table.ids:
            raise DataError(f"{path} holds ids, and nothing says what they mean. List the classes in labelmap.txt.")
        ids = numbers.astype(np.uint8)
        positions = cv2.LUT(ids, self._positions)
        if (stray := (positions < 0) | (ids != numbers)).any():
            raise DataError(
                f"{path} holds the label {some(np.unique(numbers[stray]))}, which is not in {self._table.source}. "
                f"List its class in classes.txt, or write {VOID} where there is none."
            )
        return positions.astype(np.uint8)

    def _from_colours(self, picture: Image.Image, path: Path) -> Pixels | None:
        """None unless one palette has all its colours. Black and transparent pixels need no class."""
        rgba = picture.convert("RGBA")
        used = _colours_in(rgba)
        palette = next((palette for palette in self._palettes if used and set(used) <= {*palette, _BLACK}), None)
        if palette is None:
            return None
        pixels = np.asarray(rgba)
        packed = pixels.view("<u4")[..., 0] & 0xFFFFFF
        positions = np.full(packed.shape, VOID, np.uint8)
        for colour in used:
            owners = [position for position, listed in enumerate(palette) if listed == colour]
            if len(owners) > 1 and picture.mode == "P":
                return None
            if len(owners) > 1:
                names = " and ".join(self._table.names[position] for position in owners)
                raise DataError(f"{path} cannot tell {names} apart: {self._table.source} gives them one colour.")
            if owners:
                positions[packed == int.from_bytes(bytes(colour), "little")] = owners[0]
        positions[pixels[..., 3] == 0] = VOID
        return positions

    def _strange_colours(self, picture: Image.Image, path: Path) -> DataError:
        used = _colours_in(picture.convert("RGBA"))
        strange = [f"#{bytes(colour).hex()}" for colour in used if colour not in {*self._palettes[0], _BLACK}]
        return DataError(
            f"{path} holds colours that {self._table.source} does not give: {some(strange) or 'thousands'}. List them "
            "in label_colors.txt, as lines of `R G B name`. A mask must be drawn and scaled without smoothing."
        )


def _colours_in(rgba: Image.Image) -> list[Colour]:
    """The commonest first. None for a photograph."""
    counted: list[Any] = sorted(rgba.getcolors(_MOST_COLOURS) or [], reverse=True)
    return list(dict.fromkeys(colour[:3] if colour[3] else _BLACK for _, colour in counted))


def _borrowed(table: ClassTable, classes: Sequence[SemanticClass]) -> tuple[Colour | None, ...]:
    """Each of the model's colours goes to the first name that stands for its class."""
    colours: list[Colour | None] = [None] * len(table.names)
    for position, name in enumerate(table.names):
        class_id = counterpart(name, classes)
        if class_id is not None and (colour := classes[class_id].color) not in colours:
            colours[position] = colour
    return tuple(colours)


def _voc_palette(ids: Sequence[int]) -> tuple[Colour | None, ...]:
    """Tools paint with it when a class has no colour. An id's bits go to the three channels in turn."""

    def level(class_id: int, channel: int) -> int:
        return sum((class_id >> (3 * place + channel) & 1) << (7 - place) for place in range(3))

    return tuple((level(class_id, 0), level(class_id, 1), level(class_id, 2)) for class_id in ids)
