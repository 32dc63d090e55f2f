import numpy as np
import pytest
from PIL import Image

from foveanet_ros import FoveaNetError
from foveanet_ros.media.ego_mask import read_ego_mask

BODY = np.mgrid[:48, :64].sum(axis=0) > 70
WHITE = BODY.astype(np.uint8) * 255
SAVED = {
    "grey.png": Image.fromarray(WHITE),
    "ones.png": Image.fromarray(BODY.astype(np.uint8)),
    "bits.png": Image.fromarray(BODY),
    "deep.png": Image.fromarray(WHITE.astype(np.uint16) * 257),
    "palette.png": Image.fromarray(WHITE).convert("RGB").quantize(2),
    "red.png": Image.fromarray(np.dstack([WHITE, 0 * WHITE, 0 * WHITE])),
    "layer.png": Image.fromarray(np.dstack([np.full_like(WHITE, 255)] * 3 + [WHITE])),
    "lossy.jpg": Image.fromarray(WHITE),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_it_gives_the_same_mask(tmp_path, name):
    SAVED[name].save(tmp_path / name)
    assert np.array_equal(read_ego_mask(tmp_path / name) != 0, BODY)


@pytest.mark.parametrize("shade", [0, 255])
def test_a_mask_of_nothing_or_everything_is_refused(tmp_path, shade):
    Image.new("L", (8, 8), shade).save(tmp_path / "mask.png")
    with pytest.raises(FoveaNetError, match="Paint the vehicle white"):
        read_ego_mask(tmp_path / "mask.png")


@pytest.mark.parametrize("name", ["missing.png", "text.png", "."])
def test_an_unreadable_file_is_named(tmp_path, name):
    (tmp_path / "text.png").write_text("no picture")
    with pytest.raises(FoveaNetError, match=f"Cannot read the ego mask {tmp_path}"):
        read_ego_mask(tmp_path / name)
