"""Scans of known shapes, and how to measure them in a sample."""

import numpy as np
from hypothesis import HealthCheck, settings

from data_prep.readers.volume import Volume
from tests.data_prep.making import prepared, save_nifti

quick = settings(
    derandomize=True, deadline=None, max_examples=20, database=None, suppress_health_check=list(HealthCheck)
)
BALL_VOLUME = np.pi / 6 * 20**3
UNIT = {"window": [0, 1]}


def ball(volume, centre, radius=10.0, fine=4):
    """The share of each voxel of `volume` that a ball fills."""
    indices = np.moveaxis(np.indices(volume.voxels.shape), 0, -1).astype(float)
    distances = np.linalg.norm(volume.places(indices) - centre, axis=-1)
    shares = (distances < radius).astype(np.float32)
    edge = np.abs(distances - radius) < np.linalg.norm(volume.spacing)
    offsets = (np.indices((fine,) * 3).reshape(3, -1).T + 0.5) / fine - 0.5
    shares[edge] = (np.linalg.norm(volume.places(indices[edge][:, None] + offsets) - centre, axis=-1) < radius).mean(1)
    return shares


def blank(shape, spacing):
    return Volume(np.zeros(shape, np.float32), np.diag([*np.broadcast_to(spacing, 3), 1.0]))


def moments(pixels, affine):
    """Of a bright shape on black: its volume, its centre in indices, and its SD along each axis in mm."""
    shares = (np.asarray(pixels, float) + 1) / 2
    indices = np.indices(shares.shape).reshape(3, -1)
    centre = np.average(indices, axis=1, weights=shares.ravel())
    spread = np.sqrt(np.average((indices - centre[:, None]) ** 2, axis=1, weights=shares.ravel()))
    matrix = np.array(affine)[:3, :3]
    return shares.sum() * abs(np.linalg.det(matrix)), centre, spread * np.linalg.norm(matrix, axis=0)


def cohort_of(folder, arrays, affine=None, **options):
    """One unlabelled sample for each array."""
    for number, array in enumerate(arrays):
        save_nifti(folder / f"s{number}.nii", array, np.eye(4) if affine is None else affine)
    return prepared(folder, [{"path": f"s{n}.nii"} for n in range(len(arrays))], for_prediction=True, **options)
