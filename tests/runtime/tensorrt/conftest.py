import pytest

from tests.emulator.fixtures import emulator, emulator_with_engines, tensorrt_version  # noqa: F401
from tests.runtime.tensorrt import toy


@pytest.fixture(scope="session")
def plan(tmp_path_factory):
    return toy.write_plan(tmp_path_factory.mktemp("toy"))
