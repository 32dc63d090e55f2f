"""The topics of one camera, and how a result becomes their messages. The node and the bag writer share it."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.frame import Frame
from foveanet_ros.manifest import Manifest
from foveanet_ros.media import drawing
from foveanet_ros.result import Output, Result

# Builds a message from its type's name and its fields. A `data` field comes as a flat array of uint8.
Make = Callable[..., Any]
Fields = dict[str, Any]

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CLASSES = "foveanet_ros/msg/SemanticClasses"


@dataclass(frozen=True)
class Segmented:
    """A frame with all that its messages are made from."""

    header: Any
    frame: Frame
    result: Result
    manifest: Manifest
    make: Make


@dataclass(frozen=True)
class Topic:
    name: str  # Under /foveanet/<camera>/.
    type: str
    source: Output  # Without it there is no message.
    fields: Callable[[Any, Segmented], Fields]  # From the source's value; all but the header.
    extras: tuple[Output, ...] = ()  # Used when they are there.

    @property
    def needs(self) -> set[Output]:
        return {self.source, *self.extras}

    def message(self, segmented: Segmented) -> Any | None:
        """None if the result lacks this topic's source, as the fast path lacks boxes."""
        value = getattr(segmented.result, self.source.value)
        if value is None:
            return None
        return segmented.make(self.type, header=segmented.header, **self.fields(value, segmented))


def outputs_for(topics: Iterable[Topic], refine: bool) -> set[Output]:
    """What to ask of `Stream.segment` to serve these topics."""
    outputs = {output for topic in topics for output in topic.needs}
    return outputs if refine else outputs - {Output.REFINED}


def classes_message(manifest: Manifest, make: Make) -> Any:
    """For /foveanet/classes."""
    classes = [
        make(
            "foveanet_ros/msg/SemanticClass",
            id=class_id,
            name=entry.name,
            category=entry.category,
            **dict(zip(("red", "green", "blue"), entry.color, strict=True)),
        )
        for class_id, entry in enumerate(manifest.classes)
    ]
    return make(CLASSES, model=manifest.name, classes=classes)


def image_fields(pixels: NDArray[Any], encoding: str) -> Fields:
    height, width = pixels.shape[:2]
    data = pixels.reshape(-1).view(np.uint8)
    step = len(data) // height
    return {"height": height, "width": width, "encoding": encoding, "is_bigendian": 0, "step": step, "data": data}


def _mono(pixels: Any, _: Segmented) -> Fields:
    return image_fields(pixels, "mono8")


def _png(mask: Any, _: Segmented) -> Fields:
    return {"format": "mono8; png compressed mono8", "data": cv2.imencode(".png", mask)[1].reshape(-1)}


def _color(mask: Any, segmented: Segmented) -> Fields:
    return image_fields(drawing.colorize(mask, segmented.manifest.classes), "rgb8")


def _overlay(_: Any, segmented: Segmented) -> Fields:
    result, classes = segmented.result, segmented.manifest.classes
    return image_fields(drawing.overlay(segmented.frame, result.best_mask, classes, result.fovea), "rgb8")


def _heatmap(heatmap: Any, _: Segmented) -> Fields:
    return image_fields(heatmap, "32FC1")


def _heatmap_color(heatmap: Any, segmented: Segmented) -> Fields:
    return image_fields(drawing.heat_overlay(segmented.frame, heatmap), "rgb8")


def _fovea(fovea: Any, segmented: Segmented) -> Fields:
    window = {"x_offset": fovea.x, "y_offset": fovea.y, "width": fovea.width, "height": fovea.height}
    return {"roi": segmented.make("sensor_msgs/msg/RegionOfInterest", **window, do_rectify=False), "score": fovea.score}


def _boxes(boxes: Any, segmented: Segmented) -> Fields:
    return {"boxes": [segmented.make("foveanet_ros/msg/Box", **asdict(box)) for box in boxes]}


def _info(_: Any, segmented: Segmented) -> Fields:
    return {"mode": segmented.result.mode, "backend": segmented.result.backend, "seconds": segmented.result.seconds}


# In the order of publishing: what programs wait for, then what people look at.
TOPICS = {
    topic.name: topic
    for topic in (
        Topic("segmentation", IMAGE, Output.MASK, _mono),
        Topic("segmentation_refined", IMAGE, Output.REFINED, _mono),
        Topic("fovea", "foveanet_ros/msg/FoveaRegion", Output.FOVEA, _fovea),
        Topic("boxes", "foveanet_ros/msg/Boxes", Output.BOXES, _boxes),
        Topic("info", "foveanet_ros/msg/FrameInfo", Output.MASK, _info),
        Topic("confidence", IMAGE, Output.CONFIDENCE, _mono),
        Topic("heatmap", IMAGE, Output.HEATMAP, _heatmap),
        Topic("segmentation/compressed", COMPRESSED_IMAGE, Output.MASK, _png),
        Topic("segmentation_refined/compressed", COMPRESSED_IMAGE, Output.REFINED, _png),
        Topic("color", IMAGE, Output.MASK, _color),
        Topic("color_refined", IMAGE, Output.REFINED, _color),
        Topic("overlay", IMAGE, Output.MASK, _overlay, extras=(Output.REFINED, Output.FOVEA)),
        Topic("heatmap_color", IMAGE, Output.HEATMAP, _heatmap_color),
    )
}
