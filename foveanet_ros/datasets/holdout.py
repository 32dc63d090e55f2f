"""Holds frames out of a data set that has no val split, so that no neighbour of theirs is trained on."""

import math
import re
from collections.abc import Sequence
from itertools import groupby

SHARE = 0.25
SHARES_OF_WHOLE_DRIVES = 0.15, 0.4
GAP = 0.05  # The share of a drive that is left unused before its held-out end.
_ROBOFLOW_COPY = re.compile(r"_[a-z]+\.rf\.[0-9a-f]+$", re.IGNORECASE)

Drive = list[list[int]]  # Its moments in order; each has one frame, or the augmented copies of one.


def hold_out(names: Sequence[str]) -> tuple[list[int], list[int]]:
    """Positions in `names` to train on, and to hold out: whole drives if some suit, or else the end of each.

    A drive is the frames whose names differ only in their last number, which counts time.
    """
    drives = _drives(names)
    if chosen := _whole_drives(drives):
        train = [moment for number, drive in enumerate(drives) if number not in chosen for moment in drive]
        val = [moment for number in chosen for moment in drives[number]]
    else:
        train, val = [], []
        for drive in drives:
            held = max(round(len(drive) * SHARE), int(drive is max(drives, key=len)))
            gap = math.ceil(len(drive) * GAP) if held and len(drive) > 3 else 0
            train += drive[: len(drive) - held - gap]
            val += drive[len(drive) - held :]
    return sorted(n for moment in train for n in moment), sorted(n for moment in val for n in moment)


def _drives(names: Sequence[str]) -> list[Drive]:
    parts = [re.split(r"(\d+)", _ROBOFLOW_COPY.sub("", name)) for name in names]
    keys = [[int(part) if place % 2 else part for place, part in enumerate(split)] for split in parts]

    def drive_of(index: int) -> list[int | str]:
        return keys[index][:-2] or keys[index]

    order = sorted(range(len(names)), key=lambda index: (drive_of(index), keys[index]))
    return [[list(moment) for _, moment in groupby(drive, keys.__getitem__)] for _, drive in groupby(order, drive_of)]


def _whole_drives(drives: list[Drive]) -> list[int]:
    """The last drives that fit, since names that hold a date put neighbours side by side."""
    total = sum(map(len, drives))
    least, most = SHARES_OF_WHOLE_DRIVES
    chosen, held = [], 0
    for number in reversed(range(len(drives))):
        if held < SHARE * total and held + len(drives[number]) <= most * total:
            chosen.append(number)
            held += len(drives[number])
    return chosen if held >= least * total else []
