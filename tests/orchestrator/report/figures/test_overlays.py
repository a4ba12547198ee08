import numpy as np
import pytest
from scipy import ndimage

from orchestrator.report.figures.overlays import TILE, overlay_image, upsampled


def test_upsampling_equals_scipys():
    coarse = np.random.default_rng(0).random((4, 2, 1))
    expected = ndimage.zoom(coarse, (4, 8, 16), order=1, grid_mode=True, mode="nearest")
    assert upsampled(coarse, (16, 16, 16)) == pytest.approx(expected, abs=1e-6)


def test_a_volume_is_cut_through_the_peak_and_shown_as_radiologists_view_it():
    volume, coarse = np.full((1, 16, 16, 16), -1.0), np.zeros((4, 4, 4))
    volume[0, 12:, :4, 12:], coarse[3, 0, 3] = 1, 1  # right, posterior, superior
    picture = np.asarray(overlay_image(volume, coarse).convert("L"))[:TILE]
    planes = [picture[:, i * (TILE + 2) :][:, :TILE] for i in range(3)]
    corners = [tuple(np.round(np.array(ndimage.center_of_mass(plane)) / TILE)) for plane in planes]
    assert corners == [(1, 0), (0, 0), (0, 1)]  # (down, across) in the axial, coronal and sagittal planes
