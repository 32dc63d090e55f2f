import numpy as np
import pytest

from foveanet_ros.sample import Label, render


@pytest.fixture(scope="session")
def frames():
    shots = {f"f{number}": render(30 * number, 240, 160) for number in range(2)}
    return {
        name: (shot.image, np.where(shot.labels == Label.OBSTACLE, np.uint8(Label.ROAD), shot.labels))
        for name, shot in shots.items()
    }
