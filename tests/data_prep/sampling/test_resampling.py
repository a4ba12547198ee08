import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from data_prep.readers.volume import UnevenSlices, Volume
from data_prep.sampling import resampling
from data_prep.sampling.grids import Grid, grid_around
from data_prep.sampling.resampling import Resampling
from tests.data_prep.sampling.shapes import BALL_VOLUME, ball, moments, quick


def turned(grid, rotation, centre):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.as_matrix(), centre
    return grid.moved(pose)


@quick
@given(st.integers(0, 999), st.booleans(), st.sampled_from("CF"))
def test_values_equal_scipys_blur_and_interpolation(seed, askew, order):
    random = np.random.default_rng(seed)
    voxels = np.asarray(random.integers(-900, 900, random.integers(2, 24, 3), np.int16), order=order)[::-1]
    grid = grid_around(np.zeros(3), tuple(random.integers(2, 9, 3)), tuple(random.uniform(0.4, 4, 3)))
    grid = turned(grid, Rotation.random(rng=random) if askew else Rotation.identity(), np.array(voxels.shape) / 2)
    sigma = 0.5 * np.sqrt(np.maximum((grid.affine[:3, :3] ** 2).sum(axis=1) - 1, 0))
    blurred = ndimage.gaussian_filter(voxels.astype(float), sigma, mode="nearest")
    expected = ndimage.affine_transform(blurred, grid.affine, output_shape=grid.shape, order=1, mode="nearest")
    np.testing.assert_allclose(Resampling(Volume(voxels, np.eye(4)), grid).values(), expected, atol=1e-6)


def test_detail_finer_than_the_sample_does_not_alias():
    x = np.arange(96, dtype=np.float32)[:, None, None] + np.zeros((96, 8, 8), np.float32)
    stripes_on_a_ramp = Volume(x / 96 + np.sin(x * 2.2), np.eye(4))
    profile = Resampling(stripes_on_a_ramp, Grid(np.diag([6.0, 1, 1, 1]), (16, 1, 1))).values()[2:-2, 0, 0]
    assert (np.diff(profile) > 0).all()


def test_a_large_scan_held_at_fewer_nodes_gives_nearly_the_same_sample(monkeypatch):
    volume = Volume(np.zeros((64,) * 3), np.eye(4))
    volume = Volume(ball(volume, np.full(3, 30.0), 18, fine=1), volume.affine)
    grid = turned(grid_around(np.zeros(3), (8,) * 3, 8.0), Rotation.from_rotvec([0.3, 0.2, 0]), np.full(3, 32))
    exact = Resampling(volume, grid).values()
    monkeypatch.setattr(resampling, "MOST_NODES", 40**3)
    assert 0 < np.abs(Resampling(volume, grid).values() - exact).max() < 0.015


@pytest.mark.parametrize("tilt", [0, 25])
@pytest.mark.parametrize("spacing", [1.0, 2.5])
def test_a_ball_is_round_under_a_tilted_gantry_and_uneven_slices(tilt, spacing):
    positions = np.concatenate([np.arange(0, 22, 1.0), np.arange(22, 50, 3.0)])
    gap = positions[-1] / (len(positions) - 1)
    affine = np.diag([1.2, 1.2 * np.cos(np.radians(tilt)), gap, 1])
    affine[2, 1] = 1.2 * np.sin(np.radians(tilt))
    empty = Volume(np.zeros((34, 36, len(positions))), affine, uneven=UnevenSlices(2, positions / gap))
    centre = empty.places(np.array([17, 18, 21.0]))
    grid = grid_around(centre, (round(36 / spacing),) * 3, spacing)
    values = Resampling(Volume(ball(empty, centre), affine, uneven=empty.uneven), grid).values()
    volume, middle, spread = moments(2 * values - 1, grid.affine)
    assert volume == pytest.approx(BALL_VOLUME, rel=0.03)
    np.testing.assert_allclose(spacing * (middle - (np.array(grid.shape) - 1) / 2), 0, atol=0.25)
    assert spread.max() / spread.min() < 1.06


def test_a_scan_thinner_than_a_voxel_of_its_sample_still_shows():
    volume = Volume(np.ones((8, 8, 2)), np.diag([1, 1, 0.45, 1]))
    assert Resampling(volume, grid_around(np.array([3.5, 3.5, 0.2]), (8, 8, 4), (1, 1, 2))).inside.any()
