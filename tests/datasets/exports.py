"""Writes frames and their labels as each tool exports them. `frames` maps a name to its image and CamVid ids."""

import base64
import io
import json
from xml.etree.ElementTree import Element, ElementTree, SubElement

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from foveanet_ros.datasets.classes import CAMVID, VOID

NAMES = [entry.name for entry in CAMVID]
COLOURS = np.array([entry.color for entry in CAMVID], np.uint8)
TOOL_NAMES = ["background", *(name.title() for name in NAMES)]
TOOL_COLOURS = np.array([(0, 0, 0), *((250 - 20 * n, 7 * n + 3, 90) for n in range(len(NAMES)))], np.uint8)


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1), encoding="utf-8")


def encoded(pixels):
    Image.fromarray(pixels).save(data := io.BytesIO(), "PNG")
    return base64.b64encode(data.getvalue()).decode()


def regions(labels):
    return [(int(class_id), labels == class_id) for class_id in np.unique(labels) if class_id != VOID]


def runs(flat):
    return np.diff([0, *np.flatnonzero(np.diff(flat, prepend=False)), len(flat)]).tolist()


def outlines(labels):
    """Each region's outer contour, the largest first. A hole is covered by what lies in it."""
    found = [
        (class_id, contour[:, 0])
        for class_id, region in regions(labels)
        for contour in cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    ]
    return sorted((pair for pair in found if len(pair[1]) > 2), key=lambda pair: -cv2.contourArea(pair[1]))


def tool_ids(labels):
    return labels + np.uint8(1)


def with_palette(ids, colours):
    picture = Image.fromarray(ids)
    picture.putpalette(colours.tobytes())
    return picture


def masks(images, masks, paint, table=None, row=""):
    def write(root, frames):
        for name, (image, labels) in frames.items():
            save(root / images.format(name), image)
            save(root / masks.format(name), paint(labels))
        if table:
            rows = enumerate(zip(TOOL_NAMES, TOOL_COLOURS.tolist(), strict=True))
            *header, line = row.split("\n")
            lines = [line.format(*colour, id=n, name=name) for n, (name, colour) in rows]
            save(root / table, "\n".join([*header, *lines, ""]))

    return write


def in_tool_colours(labels):
    return TOOL_COLOURS[tool_ids(labels)]


def in_model_colours(labels):
    return np.vstack([np.zeros((1, 3), np.uint8), COLOURS])[tool_ids(labels)]


def in_voc_colours(labels):
    palette = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0, 0, 0, 128, 128, 0, 128, 0, 128, 128, 128, 128, 128]
    palette += [64, 0, 0, 192, 0, 0, 64, 128, 0, 192, 128, 0]
    return np.array(palette, np.uint8).reshape(-1, 3)[tool_ids(labels)]


def with_reordered_palette(labels):
    return with_palette(np.uint8(len(NAMES)) - tool_ids(labels), TOOL_COLOURS[::-1])


def in_train_ids(labels):
    return np.array([VOID, 10, 2, 5, 0, 1, 8, 7, 4, 13, 11, 12], np.uint8)[tool_ids(labels)]


def coco(segmentation, file, images, written="{}.png"):
    def write(root, frames):
        categories = [{"id": 0, "name": "my-project"}, *({"id": 7 + n, "name": name} for n, name in enumerate(NAMES))]
        document = {"categories": categories, "images": [], "annotations": []}
        for number, (name, (image, labels)) in enumerate(frames.items()):
            save(root / images.format(name), image)
            height, width = labels.shape
            document["images"].append(
                {"id": number, "file_name": written.format(name), "width": width, "height": height}
            )
            for class_id, shape in segmentation(labels):
                fields = {"image_id": number, "category_id": 7 + class_id, "iscrowd": int(isinstance(shape, dict))}
                document["annotations"].append({**fields, "segmentation": shape})
        save(root / file, document)

    return write


def as_runs(labels):
    return [(class_id, {"size": labels.shape, "counts": runs(own.T.ravel())}) for class_id, own in regions(labels)]


def as_packed_runs(labels):
    packed = [(class_id, coco_mask.encode(np.asfortranarray(own, np.uint8))) for class_id, own in regions(labels)]
    return [(class_id, {**own, "counts": own["counts"].decode()}) for class_id, own in packed]


def as_polygons(labels):
    """The smallest first, since COCO has no order."""
    return [(class_id, [(points + 0.5).ravel().tolist()]) for class_id, points in outlines(labels)[::-1]]


def labelme(embedded):
    def write(root, frames):
        for name, (image, labels) in frames.items():
            if embedded:
                shapes = [
                    {"label": NAMES[class_id], "shape_type": "mask", "points": [[0, 0], [9, 9]], "mask": encoded(own)}
                    for class_id, own in regions(labels)
                ]
            else:
                save(root / "photos" / f"{name}.png", image)
                shapes = [{"label": NAMES[n].upper(), "points": points.tolist()} for n, points in outlines(labels)]
            document = {
                "shapes": shapes,
                "imagePath": f"..\\photos\\{name}.png",
                "imageData": embedded and encoded(image),
            }
            save(root / "labels" / f"{name}.json", document)

    return write


def cvat(video):
    def write(root, frames):
        document = Element("annotations")
        for number, (name, (image, labels)) in enumerate(frames.items()):
            save(root / "images" / (f"frame_{number:06}.PNG" if video else f"{name}.png"), image)
            size = {"width": str(labels.shape[1]), "height": str(labels.shape[0])}
            parent = None if video else SubElement(document, "image", size, name=f"{name}.png")
            for class_id, own in regions(labels):
                left, top, width, height = cv2.boundingRect(own.view(np.uint8))
                rle = ", ".join(map(str, runs(own[top : top + height, left : left + width].ravel())))
                fields = {"rle": rle, "left": str(left), "top": str(top), "width": str(width), "height": str(height)}
                if video:
                    track = SubElement(document, "track", label=NAMES[class_id])
                    SubElement(track, "mask", fields, frame=str(number), outside="0")
                    SubElement(track, "mask", fields, frame=str(number + 1), outside="1")
                else:
                    SubElement(parent, "mask", fields, label=NAMES[class_id], z_order="0")
        ElementTree(document).write(root / "annotations.xml", "utf-8", True)

    return write


def yolo(images, texts, names_file):
    def write(root, frames):
        for name, (image, labels) in frames.items():
            save(root / images.format(name), image)
            rows = [
                " ".join([str(class_id), *(f"{value:.6f}" for value in (points / labels.shape[::-1]).flat)])
                for class_id, points in outlines(labels)[::-1]
            ]
            save(root / texts.format(name), "\n".join(rows))
        save(root / names_file, f"nc: 11\nnames: {NAMES}\n" if names_file.endswith("yaml") else "\n".join(NAMES))

    return write


_PLAIN = "val/images/{}.png", "val/masks/{}.png"
_VOC = "JPEGImages/{}.png", "SegmentationClass/{}.png"
_COLOUR_ROWS = "label_colors.txt", "{} {} {} {name}"
EXACT = {
    "plain": masks(*_PLAIN, lambda labels: labels),
    "no split": masks("images/{}.png", "masks/{}.png", lambda labels: labels),
    "splits inside": masks("images/validation/{}.png", "annotations/validation/{}.png", lambda labels: labels),
    "model colours": masks(*_PLAIN, in_model_colours),
    "hex table": masks(*_PLAIN, in_tool_colours, "label_colors.txt", "#{:02x}{:02x}{:02x} {name}"),
    "numbered list": masks(*_PLAIN, lambda labels: tool_ids(labels) * np.uint8(10), "classes.txt", "{name}: {id}0"),
    "camvid colours": masks("val/{}.png", "valannot/{}.png", in_tool_colours, *_COLOUR_ROWS),
    "camvid copy": masks(
        "val/{}.png", "val_labels/{}_L.png", in_tool_colours, "class_dict.csv", "name,r,g,b\n{name},{},{},{}"
    ),
    "cvat kitti": masks("default/image_2/{}.png", "default/semantic/{}.png", tool_ids, *_COLOUR_ROWS),
    "cvat cityscapes": masks(
        "imgsFine/leftImg8bit/default/{}_leftImg8bit.png",
        "gtFine/default/{}_gtFine_labelIds.png",
        tool_ids,
        *_COLOUR_ROWS,
    ),
    "train ids": masks(
        "leftImg8bit/val/c/{}_leftImg8bit.png", "gtFine/val/c/{}_gtFine_labelTrainIds.png", in_train_ids
    ),
    "voc": masks(*_VOC, in_tool_colours, "labelmap.txt", "# label:color_rgb:parts:actions\n{name}:{},{},{}::"),
    "voc without colours": masks(*_VOC, in_voc_colours, "labelmap.txt", "{name}:::"),
    "voc optimised": masks(*_VOC, with_reordered_palette, "labelmap.txt", "{name}:{},{},{}::"),
    "labelme voc": masks(*_VOC, lambda labels: with_palette(tool_ids(labels), COLOURS), "class_names.txt", "{name}"),
    "roboflow masks": masks(
        "valid/{}.png", "valid/{}_mask.png", tool_ids, "valid/_classes.csv", "Pixel Value, Class\n{id}, {name}"
    ),
    "coco runs": coco(as_runs, "annotations/instances_default.json", "images/default/{}.png"),
    "coco packed": coco(as_packed_runs, "result.json", "images/{}.png", "C:\\Users\\me\\{}.PNG"),
    "labelme masks": labelme(embedded=True),
    "cvat": cvat(video=False),
    "cvat video": cvat(video=True),
}
POLYGONS = {
    "coco polygons": coco(as_polygons, "valid/_annotations.coco.json", "valid/{}.png"),
    "labelme": labelme(embedded=None),
    "yolo": yolo("images/val/{}.png", "labels/val/{}.txt", "data.yaml"),
    "roboflow yolo": yolo("valid/images/{}.png", "valid/labels/{}.txt", "data.yaml"),
    "yolo beside": yolo("{}.png", "{}.txt", "classes.txt"),
}
FORMATS = EXACT | POLYGONS
