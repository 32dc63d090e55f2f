"""A teacher labels frames, and they are saved as a plain data set that a recipe can name."""

import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from foveanet_ros.datasets.classes import VOID
from foveanet_ros.datasets.reader import Boxes, DataSet, Sample
from foveanet_ros.frame import Pixels
from foveanet_ros.model.layers import resize
from foveanet_ros.training.frames import THREADS
from foveanet_ros.training.stage import View
from foveanet_ros.training.teacher import Teacher
from foveanet_ros.training.workers import Worker

Given = TypeVar("Given")
Made = TypeVar("Made")

BATCH = 4
LOOKS = (1.1, False), (0.7, True)  # Zoom, and whether mirrored. The teacher's answers are averaged.
SURE = 0.75  # The probability that the two best classes must reach together; below it a pixel is void.
BOX_MARGIN = 4


@dataclass(frozen=True)
class Unlabelled:
    sample: Sample
    file: Path | None = None  # Copied, if there is one, so that the picture is not compressed twice.


def frames_of(dataset: DataSet) -> Iterator[Unlabelled]:
    return _ahead(lambda n: Unlabelled(dataset[n], dataset.files[n].image), range(len(dataset)))


def label(teacher: Teacher, frames: Iterable[Unlabelled], folder: Path, worker: Worker) -> int:
    """Writes `folder`'s train split, and returns how many frames it has."""
    manifest = teacher.description.manifest
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text(
        "".join(f"{entry.name}\n" for entry in manifest.scored_classes), encoding="utf-8"
    )
    answers = _answers(teacher, frames, worker)
    written = _ahead(lambda answer: _write(*answer, folder / "train", manifest.road_users), answers)
    return sum(1 for _ in tqdm(written, "labelling", unit=" frames", leave=False, disable=None))


def outside_boxes(labels: Pixels, boxes: Boxes, road_users: list[int]) -> NDArray[np.bool_]:
    """Pixels that are called a road user, but lie in no box of that class. The car's own bonnet is one."""
    stray = np.isin(labels, road_users)
    for class_id, left, top, right, bottom in boxes.round().astype(int):
        rows = slice(max(0, top - BOX_MARGIN), bottom + BOX_MARGIN)
        columns = slice(max(0, left - BOX_MARGIN), right + BOX_MARGIN)
        stray[rows, columns] &= labels[rows, columns] != class_id
    return stray


@torch.no_grad()
def _answers(teacher: Teacher, frames: Iterable[Unlabelled], worker: Worker) -> Iterator[tuple[Unlabelled, Sample]]:
    teacher.to(worker.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    view = View(teacher.description.manifest, worker.device)
    for shape, alike in groupby(frames, lambda frame: frame.sample.image.shape):
        while batch := list(islice(alike, BATCH)):
            planes = torch.from_numpy(np.stack([frame.sample.image for frame in batch])).to(worker.device)
            looks = []
            for zoom, mirrored in LOOKS:
                images, flips = view.whole(planes.permute(0, 3, 1, 2), zoom), [3] * mirrored
                with worker.autocast():
                    logits = teacher(images.flip(flips)).flip(flips)
                looks.append(resize(logits.float(), shape[:2]).softmax(1))
            p = torch.stack(looks).mean(0)
            best, first = p.max(1, keepdim=True)
            next_best, second = p.scatter(1, first, -1.0).max(1, keepdim=True)
            share = (next_best / (best + next_best) * 255 / 4).round() * 4  # Fewer levels make smaller files.
            first, second = first.masked_fill(best + next_best < SURE, VOID), torch.where(share > 0, second, VOID)
            answers = torch.stack([part[:, 0].byte() for part in (first, second, share)], 3).cpu().numpy()
            for frame, answer in zip(batch, answers, strict=True):
                yield frame, replace(frame.sample, labels=answer[..., 0].copy(), doubts=answer[..., 1:].copy())


def _write(frame: Unlabelled, sample: Sample, split: Path, road_users: list[int]) -> None:
    assert sample.labels is not None and sample.doubts is not None
    if sample.boxes is not None:
        sample.labels[outside_boxes(sample.labels, sample.boxes, road_users)] = VOID

    def place(kind: str, suffix: str) -> Path:
        path = split / kind / f"{sample.name}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    Image.fromarray(sample.labels).save(place("masks", ".png"), compress_level=1)
    Image.fromarray(sample.doubts).save(place("masks_doubts", ".png"), compress_level=1)
    if frame.file:
        shutil.copyfile(frame.file, place("images", frame.file.suffix))
    else:
        place("images", ".jpg").write_bytes(cv2.imencode(".jpg", sample.image[..., ::-1])[1].tobytes())


def _ahead(work: Callable[[Given], Made], items: Iterable[Given]) -> Iterator[Made]:
    """Like `map`, in threads that keep a little ahead of the caller."""
    with ThreadPoolExecutor(THREADS) as pool:
        pending: deque[Future[Made]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 3 * THREADS:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
