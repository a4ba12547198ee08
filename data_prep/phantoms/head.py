"""A synthetic head made of ellipsoids, in RAS mm, and a scanner that images it in any pose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from data_prep.readers.volume import Volume

FIELD_OF_VIEW = np.array([198, 234, 234])
SIDES = {"left": -1, "right": 1}
SINUS_CENTRE, SINUS_RADII = np.array([25.0, 52, -42]), np.array([14.0, 18, 18])
AIR, BONE, MUSCLE, FAT = 0.03, 0.12, 0.5, 0.9


@dataclass(frozen=True)
class Blob:
    """An ellipsoid, painted over the ones before it."""

    centre: np.ndarray
    radii: np.ndarray
    brightness: float


def blob(centre: Sequence[float], radii: Sequence[float], brightness: float) -> Blob:
    return Blob(np.array(centre, float), np.array(radii, float), brightness)


def head_without_sinuses() -> list[Blob]:
    midline = [
        blob((0, -18, -75), (46, 48, 55), MUSCLE),  # neck
        blob((0, 36, -42), (60, 54, 58), FAT),  # face
        blob((0, 35, -42), (54, 49, 53), MUSCLE),
        blob((0, 90, -32), (11, 17, 21), MUSCLE),  # nose
        blob((0, -8, 28), (72, 90, 68), FAT),  # scalp, skull, brain
        blob((0, -8, 28), (66, 84, 62), BONE),
        blob((0, -8, 29), (60, 78, 55), 0.45),
        blob((0, -8, 31), (48, 64, 42), 0.65),
        blob((0, -52, -22), (40, 26, 19), 0.6),  # cerebellum
        blob((0, 10, -58), (11, 9, 30), AIR),  # throat
        blob((0, 58, -38), (5, 32, 18), AIR),  # nasal cavity
        blob((0, 48, -78), (22, 26, 10), 0.75),  # tongue
    ]
    paired = [
        blob((side * x, y, z), radii, brightness)
        for side in SIDES.values()
        for (x, y, z), radii, brightness in (
            ((11, -8, 30), (6, 28, 10), 0.15),  # ventricle
            ((30, 58, -6), (18, 24, 16), FAT),  # orbit
            ((30, 68, -6), (11, 11, 11), 0.2),  # eye
        )
    ]
    return midline + paired


def average_head() -> list[Blob]:
    return head_without_sinuses() + [Blob(SINUS_CENTRE * (side, 1, 1), SINUS_RADII, AIR) for side in SIDES.values()]


def random_pose(random: np.random.Generator, degrees: float, millimetres: float) -> np.ndarray:
    """A rigid motion of up to this angle and this distance."""
    axis, direction = (vector / np.linalg.norm(vector) for vector in random.normal(size=(2, 3)))
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(axis * random.uniform(0, degrees), degrees=True).as_matrix()
    pose[:3, 3] = direction * random.uniform(0, millimetres)
    return pose


def scan(head: list[Blob], pose: np.ndarray, spacing: float, air: float = AIR) -> Volume:
    """The head, moved by `pose`, on the scanner's grid, with no noise."""
    shape = (FIELD_OF_VIEW / spacing).astype(int)
    affine = np.diag([spacing, spacing, spacing, 1.0])
    affine[:3, 3] = -spacing * (shape - 1) / 2
    voxels = np.full(shape, air, np.float32)
    to_head = np.linalg.inv(pose) @ affine
    to_voxels = np.linalg.inv(to_head)
    for part in head:
        middle, reach = (to_voxels @ [*part.centre, 1])[:3], np.linalg.norm(to_voxels[:3, :3] * part.radii, axis=1) + 2
        low, high = (np.clip(middle + sign * reach, 0, shape).astype(int) for sign in (-1, 1))
        block = tuple(map(slice, low, high))
        i, j, k = (indices.astype(np.float32) for indices in np.ogrid[block])
        scaled = (np.column_stack([to_head[:3, :3], to_head[:3, 3] - part.centre]).T / part.radii).T.astype(np.float32)
        radius = np.sqrt(sum((a * i + b * j + (c * k + d)) ** 2 for a, b, c, d in scaled))
        # An edge one voxel wide, as partial volumes give.
        share = np.clip((1 - radius) * float(part.radii.min() / spacing) + 0.5, 0, 1)
        voxels[block] += share * (part.brightness - voxels[block])
    return Volume(voxels, affine)


def with_scanner_faults(volume: Volume, random: np.random.Generator, noise: float) -> Volume:
    """A smooth bias field of up to 20% along each axis, and noise of this standard deviation."""
    voxels = volume.voxels.astype(np.float32)
    for ramp in np.ogrid[tuple(slice(-1, 1, length * 1j) for length in voxels.shape)]:
        voxels *= np.exp(random.uniform(-0.2, 0.2) * ramp)
    return Volume(np.abs(voxels + noise * random.standard_normal(voxels.shape, np.float32)), volume.affine)


def in_random_axis_order(volume: Volume, random: np.random.Generator) -> Volume:
    """The same scan as another scanner would store it."""
    from nibabel import orientations

    order = np.column_stack([random.permutation(3), random.choice([-1, 1], 3)])
    affine = volume.affine @ orientations.inv_ornt_aff(order, volume.voxels.shape)
    return Volume(orientations.apply_orientation(volume.voxels, order), affine)
