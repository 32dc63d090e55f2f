"""Shows an evaluation: tables for the terminal, and one self-contained page with the worst frames."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape

import cv2

from foveanet_ros.evaluation.metrics import Scores
from foveanet_ros.evaluation.scoring import Failure
from foveanet_ros.evaluation.tables import Table
from foveanet_ros.frame import Frame, Pixels
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.media.drawing import overlay
from foveanet_ros.result import IGNORED

_SUMMARY = {
    "class_iou": "mIoU",
    "class_iiou": "iIoU",
    "category_iou": "Category IoU",
    "category_iiou": "Category iIoU",
    "global_accuracy": "Global",
    "class_accuracy": "Class average",
    "central_iou": "Central",
    "peripheral_iou": "Peripheral",
    "small_recall": "Small recall",
    "small_in_fovea": "Small in fovea",
}
_ROAD = {
    "obstacles_found": "Obstacles found",
    "road_not_ground": "Road called not ground",
    "false_obstacle_frames": "Frames with a false obstacle",
    "markings_iou": "Markings' IoU",
}
_DETAIL = {
    "iou": "IoU",
    "iiou": "iIoU",
    "accuracy": "Accuracy",
    "central_iou": "Central",
    "peripheral_iou": "Peripheral",
    "small_recall": "Small recall",
}
_PICTURE_WIDTH = 960
_STYLE = """
:root { color-scheme: light dark; font: 15px system-ui, sans-serif }
body { max-width: 100rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .25rem .75rem; text-align: right; border-bottom: 1px solid #8884 }
td:first-child, th:first-child { text-align: left }
section { display: grid; grid-template-columns: repeat(auto-fit, minmax(20rem, 1fr)); gap: .5rem }
figure { margin: 0 } img { width: 100% }
"""


def heading(report: Scores) -> str:
    return (
        f"{report['model']} on {report['data']}: {report['frames']} frames, {report['backend']} backend. "
        f"Instances: {report['instances']}; {report['small_objects']} are under {report['small_height']} px tall."
    )


def tables(report: Scores) -> list[Table]:
    def table(title: str, subject: str, rows: Mapping[str, Scores], columns: Mapping[str, str]) -> Table:
        return Table(
            title, [subject, *columns.values()], [[name, *map(row.get, columns)] for name, row in rows.items()]
        )

    methods, published = report["methods"], report["methods"][report["published"]]
    shown = []
    if "classes" in published:
        shown.append(table(f"Classes: {report['published']}", "Class", published["classes"], _DETAIL))
        shown.append(table(f"Categories: {report['published']}", "Category", published["categories"], _DETAIL))
        if len(methods) > 1:
            rows = [[name, *(row["iou"] for row in scores["classes"].values())] for name, scores in methods.items()]
            shown.append(Table("IoU of each class", ["Method", *published["classes"]], rows))
    for mode in dict.fromkeys(scores["mode"] for scores in methods.values()):
        of_mode = {name: scores for name, scores in methods.items() if scores["mode"] == mode}
        shown.append(table(f"{mode.title()} mode", "Method", of_mode, _SUMMARY))
    if _ROAD.keys() & published.keys():
        shown.append(table("On the road", "Method", methods, _ROAD))
    return shown


def page(report: Scores, failures: Sequence[Failure], classes: Sequence[SemanticClass]) -> str:
    parts = [
        f"<p>{escape(heading(report))}</p>",
        *(table.html() for table in tables(report)),
        f"<h2>The worst frames: {escape(report['published'])}</h2>",
        *(_section(failure, classes) for failure in failures),
    ]
    return document(f"{report['model']} on {report['data']}", parts)


def document(title: str, parts: Sequence[str]) -> str:
    """`parts` are HTML."""
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
            f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>",
            f"<h1>{escape(title)}</h1>",
            *parts,
            "</html>\n",
        ]
    )


def _section(failure: Failure, classes: Sequence[SemanticClass]) -> str:
    sample, mask, frame = failure.sample, failure.result.best_mask, Frame(failure.sample.image)
    pictures = {"Prediction and fovea": overlay(frame, mask, classes, failure.result.fovea)}
    marked = sample.image.copy()
    if sample.labels is None:
        for box in [] if sample.boxes is None else sample.boxes.round().astype(int).tolist():
            cv2.rectangle(marked, box[1:3], box[3:], (255, 220, 0))
        pictures["Labelled boxes"], what = marked, "small road users are outside the fovea"
    else:
        marked[(mask != sample.labels) & (sample.labels != IGNORED)] = 255, 40, 40
        pictures["Labels"] = overlay(frame, sample.labels, classes)
        pictures["Wrong pixels, in red"], what = marked, "labelled pixels are wrong"
    figures = "".join(figure(caption, picture) for caption, picture in pictures.items())
    return f"<h3>{escape(sample.name)}: {failure.wrong:.1f}% of {what}</h3>\n<section>{figures}</section>"


def figure(caption: str, picture: Pixels) -> str:
    scale = min(1.0, _PICTURE_WIDTH / picture.shape[1])
    reduced = cv2.resize(picture[..., ::-1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    jpeg = b64encode(cv2.imencode(".jpg", reduced, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()).decode()
    return f'<figure><img alt="" src="data:image/jpeg;base64,{jpeg}"><figcaption>{caption}</figcaption></figure>'
