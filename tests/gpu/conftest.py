import pytest

from foveanet_ros import Segmenter, Settings
from foveanet_ros.errors import BackendError


@pytest.fixture(scope="session")
def gpu():
    try:
        segmenter = Segmenter(Settings(backend="tensorrt", mode="auto"))
    except BackendError as error:
        pytest.skip(str(error))
    with segmenter:
        yield segmenter
