"""Writes the node's topics as plain files: pictures as PNG, and any other message as rows of CSV."""

import csv
import dataclasses
import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rosbags.interfaces import Nodetype

from foveanet_ros.ground.costmap import Costmap
from foveanet_ros.media.bags.message import make, message_types
from foveanet_ros.media.recording import StampedFrame
from foveanet_ros.observation import SECOND
from foveanet_ros.topics import COMPRESSED_IMAGE, IMAGE, Topic

FLOAT_SCALE = 1000  # PNG has no floats, so it gets thousandths in 16 bits.


def is_picture(topic: Topic) -> bool:
    return topic.type in (IMAGE, COMPRESSED_IMAGE)


def save_picture(path: Path, pixels: Any) -> None:
    """Takes grey or BGR."""
    _with_folder(path).write_bytes(cv2.imencode(path.suffix, pixels)[1].data)  # `imwrite` hides why it fails.


def save_costmap(path: Path, costmap: Costmap) -> None:
    """From above, with ahead up. Each pixel is a cell's cost, or 255 for the unknown."""
    save_picture(path, costmap.cells.view(np.uint8).T[::-1, ::-1])


def picture_suffix(message: Any) -> str:
    return ".jpg" if "jpeg" in getattr(message, "format", "") else ".png"


def save_message(path: Path, message: Any) -> None:
    """An Image or a CompressedImage."""
    if hasattr(message, "format"):
        _with_folder(path).write_bytes(message.data)
    elif message.encoding == "32FC1":
        scaled = message.data.view(np.float32).reshape(message.height, message.width) * FLOAT_SCALE
        save_picture(path, scaled.round().clip(0, 2**16 - 1).astype(np.uint16))
    else:
        save_picture(path, message.data.reshape(message.height, message.width, -1)[..., ::-1])


class Tables(ExitStack):
    """CSV files, each with rows for one frame after another."""

    def __init__(self) -> None:
        super().__init__()
        self._writers: dict[Path, Any] = {}

    def write(self, path: Path, stamped: StampedFrame, columns: list[str], rows: list[list[Any]]) -> None:
        if path not in self._writers:
            file = self.enter_context(_with_folder(path).open("w", encoding="utf-8", newline=""))
            self._writers[path] = csv.writer(file, lineterminator="\n")
            self._writers[path].writerow(["frame", "seconds", *columns])
        self._writers[path].writerows([stamped.index, f"{stamped.time / SECOND:.6f}", *row] for row in rows)

    def write_message(self, path: Path, topic: str, stamped: StampedFrame, message: Any) -> None:
        """A message that is a list, as of boxes, has a row for each entry."""
        entries, example = [message], message
        fields = [field for field in message_types().fielddefs[message.__msgtype__][1] if field[0] != "header"]
        name, (kind, details) = fields[0]
        if len(fields) == 1 and kind == Nodetype.SEQUENCE and details[0][0] == Nodetype.NAME:
            entries, example = getattr(message, name), make(str(details[0][1]))
        columns = [f"{topic}.{name}" if name in ("frame", "seconds") else name for name in _cells(example)]
        self.write(path, stamped, columns, [list(_cells(entry).values()) for entry in entries])


def _cells(message: Any, prefix: str = "") -> dict[str, Any]:
    """Its fields by their dotted names. A list is one cell of JSON."""
    cells = {}
    for name, _ in message_types().fielddefs[message.__msgtype__][1]:
        value = getattr(message, name)
        if isinstance(value, list | np.ndarray):
            cells[prefix + name] = json.dumps(value, default=_plain, ensure_ascii=False)
        elif not dataclasses.is_dataclass(value):
            cells[prefix + name] = value
        elif name != "header":
            cells |= _cells(value, f"{prefix}{name}.")
    return cells


def _plain(value: Any) -> Any:
    return _cells(value) if dataclasses.is_dataclass(value) else value.tolist()


def _with_folder(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
