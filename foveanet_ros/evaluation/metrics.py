"""Scores masks against labels, as Cityscapes' evaluation does. Every score is a percentage, or None if undefined."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.evaluation.instances import Instance
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import OBSTACLE, SemanticClass

Scores = dict[str, Any]

# Cityscapes fixes the mean instance sizes that iIoU weighs by. These are its figures, in pixels.
CITYSCAPES_SIZES = {
    "person": 3462.4756,
    "rider": 3930.4788,
    "car": 12794.0203,
    "truck": 27855.1264,
    "bus": 35732.1511,
    "train": 67583.7076,
    "motorcycle": 6298.7201,
    "bicycle": 4672.3249,
}


def confusion(labels: Pixels, mask: Pixels, classes: int) -> NDArray[np.int64]:
    """Counts pixels by true class (rows) and predicted class (columns). Unlabelled pixels are left out."""
    pairs = np.bincount((labels.astype(np.uint16) << 8 | mask).ravel(), minlength=256 * 256)
    return pairs.reshape(256, 256)[:classes, :classes].astype(np.int64)


def percent(part: float, whole: float) -> float | None:
    return 100 * float(part / whole) if whole else None


def mean(scores: Iterable[float | None]) -> float | None:
    defined = [score for score in scores if score is not None]
    return sum(defined) / len(defined) if defined else None


class Tally:
    """Adds up one method's masks over a data set."""

    def __init__(self, classes: Sequence[SemanticClass], mean_sizes: Mapping[str, float] | None = None) -> None:
        """Without `mean_sizes`, iIoU takes the mean sizes of the instances that were added."""
        self._classes, self._mean_sizes, count = classes, mean_sizes, len(classes)
        self._pixels, self._central = np.zeros((2, count, count), np.int64)
        self._shares = np.zeros((count, count))  # As `_pixels`, but each instance adds up to one.
        self._instance_area, self._small, self._small_found = np.zeros((3, count), np.int64)

    def add(self, labels: Pixels, instances: Iterable[Instance], mask: Pixels) -> None:
        count, (height, width) = len(self._classes), labels.shape
        middle = np.s_[height // 4 : height - height // 4, width // 4 : width - width // 4]
        self._pixels += confusion(labels, mask, count)
        self._central += confusion(labels[middle], mask[middle], count)
        for instance in instances:
            votes, row = mask[instance.rows, instance.columns], instance.class_id
            shares = np.bincount(votes, minlength=count) / len(votes)
            self._shares[row] += shares
            self._instance_area[row] += len(votes)
            self._small[row] += instance.small
            self._small_found[row] += instance.small and shares[row] > 0.5

    def scores(self) -> Scores:
        names = np.array([entry.name for entry in self._classes])
        categories = np.array([entry.category for entry in self._classes])
        if self._mean_sizes is None:
            sizes = self._instance_area / self._shares.sum(1).clip(1)
        else:
            sizes = np.array([self._mean_sizes.get(name, 0) for name in names])
        weighted = self._shares * sizes[:, None]
        by_class, by_category = (
            {name: self._group_scores(groups == name, weighted) for name in dict.fromkeys(groups.tolist())}
            for groups in (names, categories)
        )
        return {
            **{f"class_{key}": mean(row[key] for row in by_class.values()) for key in ("iou", "iiou")},
            **{f"category_{key}": mean(row[key] for row in by_category.values()) for key in ("iou", "iiou")},
            **{key: mean(row[key] for row in by_class.values()) for key in ("central_iou", "peripheral_iou")},
            "global_accuracy": percent(self._pixels.trace(), self._pixels.sum()),
            "class_accuracy": mean(row["accuracy"] for row in by_class.values()),
            "small_recall": percent(self._small_found.sum(), self._small.sum()),
            "classes": by_class,
            "categories": by_category,
            "confusion": self._pixels.tolist(),
        }

    def _group_scores(self, group: NDArray[np.bool_], weighted: NDArray[np.float64]) -> Scores:
        """`group` picks one class, or the classes of a category."""

        def iou(pixels: NDArray[Any], truth: NDArray[Any]) -> float | None:
            return percent(truth[group][:, group].sum(), truth[group].sum() + pixels[~group][:, group].sum())

        pixels, peripheral = self._pixels, self._pixels - self._central
        if not pixels[group].any() and group.tolist() == [entry.name == OBSTACLE.name for entry in self._classes]:
            # Most data sets cannot label one. Each pixel that is called so is still a miss of its own class.
            return dict.fromkeys(("iou", "iiou", "accuracy", "central_iou", "peripheral_iou", "small_recall"))
        road_users = all(entry.road_user for entry, member in zip(self._classes, group, strict=True) if member)
        return {
            "iou": iou(pixels, pixels),
            "iiou": iou(pixels, weighted) if road_users else None,  # False positives belong to no instance.
            "accuracy": percent(pixels[group][:, group].sum(), pixels[group].sum()),
            "central_iou": iou(self._central, self._central),
            "peripheral_iou": iou(peripheral, peripheral),
            "small_recall": percent(self._small_found[group].sum(), self._small[group].sum()),
        }
