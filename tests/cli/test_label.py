import numpy as np
import pytest

from foveanet_ros.batch.picking import choose
from foveanet_ros.cli.main import main
from foveanet_ros.datasets.classes import CAMVID, VOID
from foveanet_ros.datasets.drawn.writers import WRITERS, Proposal
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.manifest import Manifest
from foveanet_ros.sample import Label, render
from tests.datasets.exports import save
from tests.media.recordings import entry, write_bag


def test_doubt_comes_first_but_not_the_same_view_twice():
    doubts, looks = np.array([0.1, 0.9, 0.89, 0.5, 0.1]), np.array([[0], [1], [1.001], [2], [2.1]])
    assert choose(doubts, looks, 2) == [1, 3]
    assert sorted(choose(doubts, looks, 9)) == [0, 1, 3, 4]


@pytest.mark.parametrize(("tool", "least"), [("labelme", 0.97), ("cvat", 1)])
def test_the_readers_take_back_what_is_written(tmp_path, tool, least):
    shot = render(40, 480, 360)
    labels = np.where(shot.labels == Label.OBSTACLE, np.uint8(VOID), shot.labels)
    labels[-30:] = VOID
    labels[250:300, 200:260], labels[260:290, 210:250] = 8, 3  # Road, in a ring, on the road.
    save(tmp_path / "images/ä & b.png", shot.image)
    WRITERS[tool](tmp_path, [Proposal.of(tmp_path / "images/ä & b.png", labels)], CAMVID)
    read = DataSet(tmp_path, None, CAMVID)[0].labels
    assert (read == labels).mean() >= least and (read[250:300, 200:260] == labels[250:300, 200:260]).all()


def test_it_picks_different_frames_that_show_a_scene(tmp_path, tiny_model):
    views = [render(60 * index, 160, 120).image for index in range(3)]
    images = [*[views[0]] * 6, np.zeros_like(views[0]), views[1], views[2]]
    bag = write_bag(tmp_path / "my drive", [entry(index, image) for index, image in enumerate(images)])
    save(tmp_path / "bonnet.png", np.repeat(np.uint8([[0], [0], [0], [0], [0], [255]]), 8, 1))
    options = ["--model", tiny_model, "--mode", "fast", "--backend", "cpu", "--ego-mask", tmp_path / "bonnet.png"]
    assert main(["label", *map(str, [bag, "--output", tmp_path / "out", "--frames", 5, *options])]) == 0

    samples = list(DataSet(tmp_path / "out", None, Manifest.load(tiny_model).classes))
    assert [sample.name[-1] for sample in samples] == ["0", "7", "8"]
    assert len(list((tmp_path / "out/images").iterdir())) == 6
    for sample, view in zip(samples, views, strict=True):
        assert np.abs(sample.image - view.astype(int)).mean() < 4
        assert (sample.labels[100:] == VOID).all() and (sample.labels[:100] != VOID).mean() > 0.9


@pytest.mark.parametrize("options", [["--every", "2"], ["--teacher", "run", "--frames", "3"]])
def test_an_option_of_the_other_use_is_refused(tmp_path, options, capsys):
    assert main(["label", "drive.mp4", "--output", str(tmp_path / "out"), *options]) == 1
    assert "--teacher" in capsys.readouterr().err
