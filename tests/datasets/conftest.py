import pytest

from foveanet_ros.sample import render


@pytest.fixture(scope="session")
def frames():
    shots = {f"f{number}": render(30 * number, 240, 160) for number in range(2)}
    return {name: (shot.image, shot.labels) for name, shot in shots.items()}
