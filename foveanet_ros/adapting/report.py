"""The held-out frames before and after adapting: scores for the terminal, and a page with pictures."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from html import escape

import numpy as np

from foveanet_ros.adapting.meanings import Meanings
from foveanet_ros.adapting.scores import LabelTally
from foveanet_ros.datasets.classes import VOID
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.evaluation.report import document, figure
from foveanet_ros.evaluation.tables import Cell, Table
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.media.drawing import overlay
from foveanet_ros.result import Output
from foveanet_ros.segmenter import Segmenter

PAGE = "adaptation.html"
PICTURED_FRAMES = 6


@dataclass(frozen=True)
class Trial:
    """One mode of one model on the held-out frames."""

    tally: LabelTally
    figures: dict[int, str] = field(default_factory=dict)  # The HTML of some frames' pictures.


def run_trial(segmenter: Segmenter, mode: str, data: DataSet, meanings: Meanings, caption: str) -> Trial:
    """With refining, as the node publishes."""
    trial = Trial(LabelTally(meanings))
    with closing(segmenter.stream()) as stream:
        for index, sample in enumerate(data):
            stream.reset()
            mask = stream.segment(sample.image, [Output.REFINED], mode=mode).refined
            assert mask is not None and sample.labels is not None
            trial.tally.add(sample.labels, mask)
            if index in _pictured(data):
                trial.figures[index] = figure(f"{mode}, {caption}", overlay(sample.image, mask, meanings.classes))
    return trial


def score_table(before: Mapping[str, Trial], after: Mapping[str, Trial], data: DataSet) -> Table:
    columns = {}
    for mode in before:
        columns[f"{mode} before"], columns[f"{mode} after"] = before[mode].tally, after[mode].tally
    ious = [tally.ious() for tally in columns.values()]
    rows: list[list[Cell]] = [[label, *(column[label] for column in ious)] for label in ious[0]]
    rows.append(["mean", *(tally.mean_iou() for tally in columns.values())])
    return Table(f"IoU on {len(data)} held-out frames, refined", ["Label", *columns], rows)


def page(name: str, before: Mapping[str, Trial], after: Mapping[str, Trial], data: DataSet, meanings: Meanings) -> str:
    parts = [f"<p>{escape(' '.join(meanings.describe()))}</p>", score_table(before, after, data).html()]
    for index in _pictured(data):
        sample = data[index]
        assert sample.labels is not None
        labels = figure("Labels", overlay(sample.image, _meant(sample.labels, meanings), _legend(meanings)))
        parts.append(f"<h2>{escape(sample.name)}</h2>")
        for mode in before:
            parts.append(f"<section>{labels}{before[mode].figures[index]}{after[mode].figures[index]}</section>")
    return document(f"{name}, before and after adapting", parts)


def _pictured(data: DataSet) -> list[int]:
    return np.unique(np.linspace(0, len(data) - 1, PICTURED_FRAMES).astype(int)).tolist()


def _meant(labels: Pixels, meanings: Meanings) -> Pixels:
    return np.where(np.isin(labels, [n for n, members in enumerate(meanings.members) if members]), labels, VOID)


def _legend(meanings: Meanings) -> Sequence[SemanticClass]:
    """Each label in the colour of its first class."""
    firsts = [meanings.classes[min(members, default=0)] for members in meanings.members]
    return [entry.model_copy(update={"name": label}) for entry, label in zip(firsts, meanings.labels, strict=True)]
