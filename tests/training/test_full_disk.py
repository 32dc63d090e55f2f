import resource

import pytest

from foveanet_ros.training import loop
from foveanet_ros.training.perspective import PENStage
from tests.training.test_run import finished, same, train

pytestmark = pytest.mark.usefixtures("keeping_every_stage")


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_full_disk_stops_it_with_one_message_and_it_resumes(write_recipe, tmp_path, monkeypatch, capsys):
    recipe, run = write_recipe(pen={"steps": 4}), tmp_path / "run"
    assert train(recipe, tmp_path / "whole") == 0
    draw, usual = PENStage.draw, resource.getrlimit(resource.RLIMIT_FSIZE)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    for largest_file in (0, 100_000):  # The curves fail, and then the checkpoint.

        def filling_the_disk(stage, rng, progress, largest_file=largest_file):
            if progress >= 0.5:
                resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, usual[1]))
            return draw(stage, rng, progress)

        monkeypatch.setattr(PENStage, "draw", filling_the_disk)
        try:
            status = train(recipe, run)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        assert status == 1
        assert f"No room to write in {run}" in capsys.readouterr().err
    monkeypatch.setattr(PENStage, "draw", draw)
    assert train(recipe, run) == 0
    assert same(run, tmp_path / "whole", "pen")


def test_a_damaged_checkpoint_is_named_with_its_remedy(write_recipe, tmp_path, monkeypatch, capsys):
    def interrupt(stage, folder):
        raise KeyboardInterrupt

    recipe, run = write_recipe(pen={}), tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(PENStage, "save", interrupt)
        assert train(recipe, run) == 130
    checkpoint = run / "pen.checkpoint"
    whole = checkpoint.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], bytes(len(whole))):
        checkpoint.write_bytes(damaged)
        assert train(recipe, run) == 1
        assert f"{checkpoint} is damaged. Delete it" in capsys.readouterr().err
    checkpoint.unlink()
    assert train(recipe, run) == 0
    assert finished(run)["pen"]["steps"] == 2
