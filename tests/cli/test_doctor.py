import os
import shlex
from types import SimpleNamespace

import pytest

from foveanet_ros.cli import doctor
from foveanet_ros.cli.main import main
from foveanet_ros.errors import BackendError, FoveaNetError
from foveanet_ros.resources import resource
from foveanet_ros.ros import dds

PROFILE = (resource("config") / "fastdds_large_frames.xml").read_text()


@pytest.fixture(autouse=True)
def fresh_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FOVEANET_CACHE", str(tmp_path / "cache"))
    for name in (*dds.PROFILE_VARIABLES, *dds.MALLOC, "RMW_IMPLEMENTATION", "CYCLONEDDS_URI"):
        monkeypatch.delenv(name, raising=False)
    set_free_space(monkeypatch, 2**34)


def set_free_space(monkeypatch, size):
    monkeypatch.setattr(doctor.shutil, "disk_usage", lambda _: SimpleNamespace(free=size))


def test_its_advice_mends_what_it_warns_of(capsys, monkeypatch):
    assert main(["doctor", "--backend", "cpu"]) == 0
    report = capsys.readouterr().out
    assert "warning  DDS" in report
    assert "warning  Allocator" in report
    for line in report.splitlines():
        if line.strip().startswith("export "):
            for setting in shlex.split(line)[1:]:
                monkeypatch.setenv(*setting.split("=", 1))

    main(["doctor", "--backend", "cpu"])
    report = capsys.readouterr().out
    assert "ok       DDS" in report
    assert "ok       Allocator" in report


@pytest.mark.parametrize(("backend", "status", "verdict"), [("auto", 0, "warning"), ("tensorrt", 1, "FAILED ")])
def test_a_missing_gpu_fails_only_where_it_is_required(backend, status, verdict, capsys, monkeypatch):
    def no_gpu():
        raise BackendError("No driver.")

    monkeypatch.setattr(doctor, "open_device", no_gpu)
    assert main(["doctor", "--backend", backend]) == status
    assert f"{verdict}  GPU and TensorRT: No driver." in capsys.readouterr().out


def test_a_missing_model_fails(capsys):
    assert main(["doctor", "--backend", "cpu", "--model", "nowhere"]) == 1
    assert "FAILED   Model" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (PROFILE.replace("67108864", "524288"), "segment_size"),
        (PROFILE.replace('is_default_profile="true"', ""), "default participant"),
        (PROFILE.replace("        <transport_id>shared_memory</transport_id>\n", ""), "shared-memory"),
        (PROFILE[:-30], "cannot be read"),
    ],
    ids=["small", "not the default", "unused", "cut off"],
)
def test_a_profile_that_would_lose_frames_is_reported(text, complaint, tmp_path):
    (tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml").write_text(text)
    with pytest.raises(FoveaNetError, match=complaint):
        doctor.check_fast_dds()


def test_a_containers_small_shared_memory_and_a_full_disk_are_reported(monkeypatch):
    monkeypatch.setenv(dds.PROFILE_VARIABLES[0], str(resource("config") / "fastdds_large_frames.xml"))
    set_free_space(monkeypatch, 64 * doctor.MIB)
    with pytest.raises(FoveaNetError, match="--ipc=host"):
        doctor.check_fast_dds()
    with pytest.raises(FoveaNetError, match="only 64 MiB free"):
        doctor.check_cache()


def test_a_cache_that_cannot_be_written_is_reported(monkeypatch):
    monkeypatch.setenv("FOVEANET_CACHE", f"{os.devnull}/cache")
    with pytest.raises(FoveaNetError, match="FOVEANET_CACHE"):
        doctor.check_cache()


def test_cyclone_needs_both_the_kernels_limit_and_its_own_setting(tmp_path, monkeypatch):
    limit = tmp_path / "rmem_max"
    monkeypatch.setattr(doctor, "RECEIVE_BUFFER_LIMIT", limit)
    limit.write_text("212992\n")
    with pytest.raises(FoveaNetError, match="sysctl"):
        doctor.check_cyclone()
    limit.write_text("67108864\n")
    with pytest.raises(FoveaNetError, match="CYCLONEDDS_URI"):
        doctor.check_cyclone()
    monkeypatch.setenv("CYCLONEDDS_URI", f"<General/>,file://{resource('config')}/cyclonedds_large_frames.xml")
    assert "allows 64 MiB" in doctor.check_cyclone()


def test_on_kilted_it_advises_kilteds_variable(monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "kilted")
    with pytest.raises(FoveaNetError, match="export FASTDDS_DEFAULT_PROFILES_FILE="):
        doctor.check_fast_dds()
