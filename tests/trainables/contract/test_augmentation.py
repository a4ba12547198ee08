import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from torch.nn import functional

from tests.trainables.tiny_fits import quick
from trainables.contract.augmentation import (
    IMAGE_AUGMENTATION,
    VOLUME_AUGMENTATION,
    Augmentation,
    box_blur,
    resize,
    warp,
)

shapes = st.lists(st.integers(2, 9), min_size=2, max_size=3)


@quick
@given(shapes)
def test_warp_equals_affine_grid_sample_by_sample(edges):
    samples = torch.randn(3, 2, *edges)
    matrices = np.random.default_rng(0).normal(0, 0.5, (3, len(edges), len(edges) + 1))
    for found, sample, matrix in zip(warp(samples, matrices), samples, torch.tensor(matrices).float(), strict=True):
        grid = functional.affine_grid(matrix[None], sample[None].shape, align_corners=False)
        expected = functional.grid_sample(sample[None], grid, padding_mode="border", align_corners=False)[0]
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@quick
@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 12)), min_size=2, max_size=3))
def test_resizing_equals_pillows_along_each_axis(sizes):
    before, after = zip(*sizes, strict=True)
    samples = torch.randn(2, 2, *before)
    expected = samples.numpy()
    for axis, (old, new) in enumerate(sizes, start=2):
        shares = np.asarray(Image.fromarray(np.eye(old, dtype="f4")).resize((new, old), Image.Resampling.BILINEAR))
        expected = np.moveaxis(np.moveaxis(expected, axis, -1) @ shares, -1, axis)
    np.testing.assert_allclose(resize(samples, after), expected, atol=1e-5)


@quick
@given(shapes)
def test_blur_equals_scipys(edges):
    samples = torch.randn(2, 3, *edges)
    expected = ndimage.uniform_filter(samples.numpy(), (1, 1, *[3] * len(edges)), mode="nearest")
    np.testing.assert_allclose(box_blur(samples), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("augmentation", "edges", "poses"),
    [
        (Augmentation(mirror=True), (2, 2, 2), 2),
        (Augmentation(symmetries="flips"), (2, 2, 2), 8),
        (Augmentation(symmetries="all"), (2, 2, 2), 48),
        (Augmentation(symmetries="all"), (2, 2), 8),
        (Augmentation(symmetries="all"), (2, 2, 3), 16),
        (Augmentation(symmetries="all", proportions=(1, 1, 2)), (2, 2, 2), 16),
    ],
)
def test_symmetries_reach_every_pose_and_lose_no_voxel(augmentation, edges, poses):
    sample = torch.arange(float(np.prod(edges))).view(1, 1, *edges)
    drawn = augmentation(sample.expand(600, 1, *edges), np.random.default_rng(0)).flatten(1)
    assert len(drawn.unique(dim=0)) == poses
    assert (drawn.sort().values == sample.flatten()).all()


@pytest.mark.parametrize(
    ("augmentation", "shape"), [(VOLUME_AUGMENTATION, (1, 8, 8, 8)), (IMAGE_AUGMENTATION, (3, 8, 8))]
)
def test_each_sample_has_its_own_draw_and_the_input_is_kept(augmentation, shape):
    samples = torch.rand(shape).repeat(6, *[1] * len(shape))
    before = samples.clone()
    drawn = augmentation(samples, np.random.default_rng(0))
    assert len(drawn.flatten(1).unique(dim=0)) == 6
    assert torch.equal(drawn, augmentation(samples, np.random.default_rng(0)))
    assert torch.equal(samples, before)


@pytest.mark.parametrize(
    ("augmentation", "reach"),
    [
        (Augmentation(shift=0.1), 10),
        (Augmentation(degrees=10), 30 * np.sin(np.radians(10))),
        (Augmentation(zoom=0.1), 3),
    ],
)
def test_a_spot_moves_as_far_as_the_setting_says(augmentation, reach):
    image = torch.zeros(1, 1, 100, 100)
    image[..., 49:51, 79:81] = 1  # 30 pixels right of the centre
    moved = augmentation(image.expand(200, -1, -1, -1), np.random.default_rng(0))
    centres = np.array([ndimage.center_of_mass(sample[0].numpy()) for sample in moved])
    assert np.abs(centres - [49.5, 79.5]).max() == pytest.approx(reach, rel=0.06)


@pytest.mark.parametrize(
    ("edges", "proportions"), [((30, 90), ()), ((48, 32, 24), ()), ((32, 32, 16), (1, 1, 2)), ((24,) * 3, (1, 2, 3))]
)
def test_a_rotation_is_rigid_in_millimetres(edges, proportions):
    # Each channel holds one coordinate in mm, so the turned sample shows where each voxel came from.
    steps = np.reshape(proportions or [1] * len(edges), (-1, *[1] * len(edges)))
    places = (np.indices(edges) - np.reshape(np.subtract(edges, 1) / 2, steps.shape)) * steps
    samples = torch.tensor(places).float().expand(8, *places.shape)
    turned = Augmentation(degrees=40, proportions=proportions)(samples, np.random.default_rng(0)).numpy()
    radii = np.linalg.norm(places, axis=0)
    assert np.abs(turned - places)[..., radii < 10].max() > 2
    np.testing.assert_allclose(np.linalg.norm(turned, axis=1)[:, radii < 10] - radii[radii < 10], 0, atol=1e-3)
