import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.trainables.tiny_fits import quick
from trainables.contract.patches import Patches


@quick
@given(st.integers(0, 63), st.integers(0, 63), st.integers(0, 64), st.integers(0, 64), st.integers(8, 64))
def test_a_patch_is_whole_and_holds_its_lesion(x, y, width, height, size):
    low, high = np.array([y, x]), np.minimum([y + height, x + width], 64)
    image, rng = np.zeros((3, 64, 64), np.uint8), np.random.default_rng(0)
    for _ in range(10):
        corner = Patches(size).corner(image, [[x, y, high[1], high[0]]], rng)
        assert (corner >= 0).all() and (corner + size <= 64).all()
        overlap = np.minimum(high, corner + size) - np.maximum(low, corner)
        assert (overlap == np.minimum(high - low, size)).all()


def test_patches_visit_every_lesion():
    image, rng = np.zeros((3, 64, 64), np.uint8), np.random.default_rng(0)
    corners = [Patches(16).corner(image, [[2, 50, 6, 54], [50, 2, 54, 6]], rng) for _ in range(20)]
    assert {(y > 32, x > 32) for y, x in corners} == {(True, False), (False, True)}


def test_unmarked_patches_avoid_the_black_border():
    y, x = np.mgrid[:128, :128]
    lit = (y - 64) ** 2 + (x - 76) ** 2 < 50**2
    image, rng = np.tile(np.where(lit, 150, 5).astype(np.uint8), (3, 1, 1)), np.random.default_rng(0)
    corners = {tuple(Patches(48).corner(image, [], rng)) for _ in range(40)}
    assert len(corners) > 30
    assert min(lit[y : y + 48, x : x + 48].mean() for y, x in corners) > 0.95
