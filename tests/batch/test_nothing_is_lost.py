"""Mixes inputs, damage, foreign files and interruptions. Every frame is written or listed, and no file is lost."""

import itertools
import random
import re
from pathlib import Path

import pytest
from PIL import Image

from foveanet_ros.stream import Stream
from tests.media.packets import STREAMS, packets_of, panned
from tests.media.recordings import (
    CARRIERS,
    FORMATS,
    carry,
    cut_off,
    entry,
    read_bag,
    write_bag,
    write_mcap,
    write_pages,
    write_split_bag,
    write_tracks,
)

PICTURES = [panned(index) for index in range(16)]


# Each writes one input, damaged or not, and gives the number of frames that went into it.
def image(path, rng, damaged):
    Image.fromarray(PICTURES[0]).save(file := path.with_suffix(rng.choice([".png", ".JPG", ".webp", ".tif"])))
    if damaged:
        cut_off(file, rng.uniform(0, 0.8))
    return 1


def pages(path, rng, damaged):
    file = write_pages(path.with_suffix(".png" if damaged else rng.choice([".tiff", ".webp"])), PICTURES[:3])
    if damaged:
        cut_off(file, rng.uniform(0.5, 0.9))
    return 3


def tracks(path, rng, damaged):
    write_tracks(path.with_suffix(rng.choice([".mp4", ".mkv", ".ts"])), [PICTURES[:3]] * 2)
    return 6


def stream(path, rng, damaged):
    start = rng.randrange(1, 12)
    lose = range(start, start + rng.randint(1, 3) * damaged)
    write_tracks(path.with_suffix(rng.choice([".ts", ".mkv"])), [PICTURES], lose=lose, g="5", bf="0")
    return len(PICTURES)


def bag(path, rng, damaged):
    entries = [entry(index, PICTURES[index], rng.choice(["/front/image", "/rear/image"])) for index in range(5)]
    if damaged:
        rng.choice(entries).fields |= rng.choice([{"height": 99}, {"encoding": "cmyk"}])
        rng.choice(entries).raw = b"\0\1\0\0 garbage"
    if rng.random() < 0.3:
        write_split_bag(path, [entries[:2], entries[2:]], rng.choice(["mcap", "sqlite3-file"]))
    else:
        write_bag(path, entries, rng.choice(FORMATS))
    return len(entries)


def video_camera(path, rng, damaged):
    name = rng.choice(list(STREAMS))
    packets = packets_of(name)[rng.randrange(8) * damaged : 16]
    if damaged:
        del packets[rng.randrange(len(packets))]
    unsupported = [("/side", "theora_image_transport/msg/Packet", "cdr", 1, b"?")] * damaged
    write_mcap(path.with_suffix(".mcap"), carry(rng.choice(CARRIERS), packets, STREAMS[name][0]) + unsupported)
    return len(packets) + len(unsupported)


def masks_on_disk(out, foreign):
    pictures = [path for path in out.rglob("*.png") if "masks" in path.parts and path not in foreign]
    bags = [read_bag(path.parent) for path in out.glob("bags/*/metadata.yaml") if path not in foreign]
    return len(pictures) + sum(len(it) for bag in bags for name, it in bag.items() if name.endswith("segmentation"))


def add_foreign_files(out, rng, foreign):
    """Edits results, and puts files beside them and at the names that they will have."""
    existing = sorted(path for path in out.rglob("*") if path.is_file() and ".foveanet" not in path.parts)
    names = [f"masks/{n}.png" for n in range(5)] + [f"bags/{n}/{n}_0.db3" for n in range(5)]
    names += [f"videos/{n}/overlay.mp4" for n in range(5)]
    candidates = [out / name for name in names] + existing + [path.with_name("notes.txt") for path in existing]
    for path in rng.sample(candidates, rng.randint(0, 3)):
        path.parent.mkdir(parents=True, exist_ok=True)
        foreign[path] = rng.randbytes(20)
        path.write_bytes(foreign[path])


def interrupt(patch, rng):
    owner, name = rng.choice([(Stream, "segment"), (Path, "replace"), (Path, "unlink")])
    original, calls, last = getattr(owner, name), itertools.count(), rng.randrange(25)
    error = rng.choice([KeyboardInterrupt, OSError("No space left on device")])

    def interrupted(*arguments, **options):
        if next(calls) == last:
            raise error
        return original(*arguments, **options)

    patch.setattr(owner, name, interrupted)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(12))
def test_frames_written_and_listed_are_the_frames_put_in(tmp_path, segment, monkeypatch, capsys, seed):
    rng, inputs, foreign = random.Random(seed), tmp_path / "in", {}
    inputs.mkdir()
    writers = rng.choices([image, pages, tracks, stream, bag, video_camera], k=4)
    put_in = [write(inputs / str(number), rng, rng.random() < 0.5) for number, write in enumerate(writers)]

    def run(*options):
        status = segment(inputs, "--mode", "fast", "--no-refine", *options)
        assert {path: path.read_bytes() for path in foreign} == foreign
        if status in (0, 3):
            assert [item["frames"] + item["frames_listed"] for item in segment.report] == put_in
            assert (status == 0) == (sum(item["frames"] for item in segment.report) == sum(put_in))
        return status

    for _ in range(3):
        add_foreign_files(segment.out, rng, foreign)
        with monkeypatch.context() as patch:
            interrupt(patch, rng)
            run(*rng.sample(["--overwrite", "--overlay", "--also=confidence"], rng.randint(0, 2)))

    # The user does as the messages say, and moves away what is in the way.
    capsys.readouterr()
    while run("--overwrite") == 1:
        named = Path(re.findall(r"foveanet: (\S+) (?:is not foveanet's|has changed)", capsys.readouterr().err)[0])
        in_the_way = [path for path in foreign if path.is_relative_to(named)]
        assert in_the_way
        for path in in_the_way:
            del foreign[path]
            path.unlink()
    assert masks_on_disk(segment.out, foreign) == sum(item["frames"] for item in segment.report)
    assert not (segment.out / ".foveanet/drafts").exists()
