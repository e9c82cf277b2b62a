import numpy as np
from PIL import Image

from recon import Geometry, Result
from recon.quality.preview import GAP, LINE, PANEL, ROW, TOP, WAVEFORM, is_preview, write_preview


def drawn(path, frames):
    geometry = Geometry.from_fov((8, 16, 16), (80, 160, 160))
    magnitude = np.ones((frames, *geometry.shape), np.float32)
    velocity = np.zeros((frames, 3, *geometry.shape), np.float32)
    velocity[:, 0, 3, :4, :4], velocity[:, 1, 3, :4, :4] = 80, -80
    angiogram = np.abs(velocity[:, 0])
    result = Result(geometry, magnitude, velocity=velocity, angiogram=angiogram, venc_cm_s=80)
    write_preview(path, result, "8 × 16 × 16")
    assert is_preview(path)
    return np.array(Image.open(path).convert("RGB"), int)


def test_the_first_voxels_lie_at_the_lower_left_and_positive_is_red(tmp_path):
    page = drawn(tmp_path / "a.png", frames=1)

    def lower_left(row, column):
        return page[TOP + row * ROW + LINE + PANEL - 5, GAP + column * (PANEL + GAP) + 5]

    assert (lower_left(1, 0) == 255).all()
    assert page[TOP + ROW + LINE + 5, GAP + 5].max() == 0
    assert (lower_left(2, 0).argmax(), lower_left(2, 1).argmax()) == (0, 2)
    assert np.ptp(lower_left(2, 2)) == 0


def test_a_cine_gets_a_waveform(tmp_path):
    still, cine = drawn(tmp_path / "a.png", 1), drawn(tmp_path / "b.png", 3)
    assert len(cine) == len(still) + WAVEFORM
    assert cine[-WAVEFORM:].min() == 0
