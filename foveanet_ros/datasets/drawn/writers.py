"""Writes a model's masks in the forms that Labelme and CVAT open for correcting."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foveanet_ros.datasets.classes import VOID
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import SemanticClass

SMALLEST_REGION = 5e-5  # Of the frame. Specks would only be more shapes to delete.
TOLERANCE = 1 / 1000  # Of the frame's width, by which a polygon may stray to save corners.


@dataclass(frozen=True)
class Proposal:
    image: Path
    png: bytes  # The mask, packed since there may be thousands.

    @classmethod
    def of(cls, image: Path, mask: Pixels) -> "Proposal":
        return cls(image, cv2.imencode(".png", mask)[1].tobytes())

    def mask(self) -> Pixels:
        return np.asarray(Image.open(io.BytesIO(self.png)))


def write_labelme(folder: Path, proposals: Sequence[Proposal], classes: Sequence[SemanticClass]) -> None:
    """Polygons, since Labelme cannot edit a mask. They go beside the images."""
    (folder / "labels.txt").write_text("".join(f"{entry.name}\n" for entry in classes), encoding="utf-8")
    for proposal in proposals:
        mask = proposal.mask()
        shapes: list[dict[str, Any]] = [
            {
                "label": classes[class_id].name,
                "points": points.tolist(),
                "group_id": None,
                "shape_type": "polygon",
                "flags": {},
            }
            for class_id, points in _polygons(mask)
        ]
        document: dict[str, Any] = {"version": "5.0.1", "flags": {}, "shapes": shapes, "imagePath": proposal.image.name}
        document |= {"imageData": None, "imageHeight": mask.shape[0], "imageWidth": mask.shape[1]}
        proposal.image.with_suffix(".json").write_text(json.dumps(document), encoding="utf-8")


def write_cvat(folder: Path, proposals: Sequence[Proposal], classes: Sequence[SemanticClass]) -> None:
    """One mask for each class in a frame, for CVAT's brush."""
    labels = [
        {"name": entry.name, "color": f"#{bytes(entry.color).hex()}", "type": "any", "attributes": []}
        for entry in classes
    ]
    (folder / "labels.json").write_text(json.dumps(labels, indent=2), encoding="utf-8")
    document = Element("annotations")
    SubElement(document, "version").text = "1.1"
    listed = SubElement(SubElement(SubElement(document, "meta"), "task"), "labels")
    for entry in classes:
        SubElement(SubElement(listed, "label"), "name").text = entry.name
    for number, proposal in enumerate(sorted(proposals, key=lambda proposal: proposal.image.name)):
        mask = proposal.mask()
        image = _add(document, "image", id=number, name=proposal.image.name, width=mask.shape[1], height=len(mask))
        for class_id in _classes_in(mask):
            region = mask == class_id
            left, top, width, height = cv2.boundingRect(region.view(np.uint8))
            flat = region[top : top + height, left : left + width].ravel()
            runs = np.diff(np.flatnonzero(np.diff(flat, prepend=False)), prepend=0, append=len(flat))
            fields = {"label": classes[class_id].name, "source": "auto", "occluded": 0, "z_order": 0}
            _add(image, "mask", **fields, rle=", ".join(map(str, runs)), left=left, top=top, width=width, height=height)
    ElementTree.indent(document)
    ElementTree.ElementTree(document).write(folder / "annotations.xml", "utf-8", xml_declaration=True)


WRITERS = {"labelme": write_labelme, "cvat": write_cvat}


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})


def _classes_in(mask: Pixels) -> list[int]:
    return np.flatnonzero(np.bincount(mask.ravel())[:VOID]).tolist()


def _polygons(mask: Pixels) -> list[tuple[int, NDArray[Any]]]:
    """The largest first. A polygon has no holes, so what lies in one must come after it."""
    found = []
    for class_id in _classes_in(mask):
        contours, hierarchy = cv2.findContours(
            (mask == class_id).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        for contour, (*_, parent) in zip(contours, hierarchy[0], strict=True):
            area = cv2.contourArea(contour) + cv2.arcLength(contour, True) / 2
            points = cv2.approxPolyDP(contour, TOLERANCE * mask.shape[1], True)[:, 0]
            if parent < 0 and area >= SMALLEST_REGION * mask.size and len(points) > 2:
                found.append((area, class_id, points))
    return [(class_id, points) for _, class_id, points in sorted(found, key=lambda polygon: -polygon[0])]
