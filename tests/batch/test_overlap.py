import threading

import pytest

from foveanet_ros.batch.overlap import DEPTH, read_ahead, write_behind


def test_reading_runs_ahead_but_only_so_far(wait_until):
    read = []
    with read_ahead(read.append(number) or number for number in range(100)) as take:
        assert take() == 0
        wait_until(lambda: len(read) == DEPTH + 1)
    assert len(read) == DEPTH + 1


def test_writing_lets_the_caller_go_on_and_keeps_the_order():
    disk, written = threading.Event(), []
    with write_behind() as later:
        later(disk.wait, 60)
        later(written.append, 0)
        assert written == []
        disk.set()
        for number in range(1, 50):
            later(written.append, number)
            assert len(written) > number - DEPTH
    assert written == list(range(50))


def test_nothing_is_written_after_a_failure():
    def fail():
        raise OSError("No space left on device")

    written = []
    with pytest.raises(OSError, match="No space"), write_behind() as later:
        later(fail)
        later(written.append, "finished")
    assert written == []
