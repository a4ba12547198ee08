"""Synthetic scans of two channels, each on a grid of its own, with a mask."""

import numpy as np

from tests.data_prep.making import save_nifti

GRIDS = {"t1": ((20, 20, 10), [1.0, 1, 2]), "t2": ((10, 12, 16), [-2, 1.75, 1.25])}


def write_phantoms(folder, count):
    """A lesion is bright or dark in each channel. The label is whether the two agree, so neither alone tells it."""
    random, rows = np.random.default_rng(0), []
    for number in range(count):
        signs, centre = np.array([(-1) ** number, (-1) ** (number // 2)]), random.uniform(-2, 2, 3)
        rows.append({"sample": f"{number:03}", "patient": number, "label": "ab"[int(signs.prod() > 0)]})
        for (name, (shape, spacing)), sign in zip(GRIDS.items(), signs, strict=True):
            affine = np.diag([*spacing, 1])
            affine[:3, 3] = -np.subtract(shape, 1) / 2 * spacing
            places = np.moveaxis(np.indices(shape), 0, -1) * spacing + affine[:3, 3]
            lesion = np.linalg.norm(places - centre, axis=-1) < 5
            scan = 500 + 300 * sign * lesion + random.normal(0, 40, shape)
            rows[-1][name] = save_nifti(folder / f"{name}_{number}.nii", scan.astype(np.int16), affine).name
        rows[-1]["mask"] = save_nifti(folder / f"mask_{number}.nii", lesion.astype(np.uint8), affine).name
    return rows
