"""Synthetic T2, FLAIR and CT scans, made from the synthetic head or from a T1 scan.

No map of intensities rises steadily with T1's, and tissues that are alike in T1 (air, bone, fluid) differ here.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from data_prep.phantoms.head import AIR, BONE, FAT, MUSCLE, Blob, scan, with_scanner_faults
from data_prep.readers.volume import Volume

CONTRASTS = ("T2", "FLAIR", "CT")
CT_AIR, CT_PADDING = -1000, -3024
# For a brightness of the synthetic head in T1, the same tissue's in each of CONTRASTS.
TISSUES = {
    AIR: (0.02, 0.02, CT_AIR),
    BONE: (0.08, 0.08, 1100),
    0.15: (1.0, 0.1, 5),  # the ventricles' fluid
    0.2: (1.0, 0.12, 10),  # the eyes
    0.45: (0.6, 0.8, 40),  # grey matter
    MUSCLE: (0.22, 0.3, 50),
    0.6: (0.55, 0.7, 38),  # cerebellum
    0.65: (0.38, 0.55, 28),  # white matter
    0.75: (0.3, 0.35, 45),  # tongue
    0.8: (0.9, 0.8, 30),  # mucosa
    FAT: (0.65, 0.25, -100),  # suppressed in FLAIR
}
# The same for a real T1 scan, by its brightness as a share of white matter's.
REAL_TISSUES = {
    0.08: (0.02, 0.02, CT_AIR),
    0.16: (0.08, 0.08, 1200),  # bone
    0.26: (0.15, 0.1, 900),
    0.36: (1.0, 0.15, 10),  # fluid
    0.5: (0.8, 0.6, 35),
    0.7: (0.55, 0.85, 45),  # grey matter and muscle
    1.0: (0.3, 0.55, 28),  # white matter
    1.3: (0.65, 0.25, -100),  # fat
}
SKIN = 4  # mm


def scan_in(contrast: str, head: list[Blob], pose: np.ndarray, spacing: float) -> Volume:
    """With no noise; for CT, in Hounsfield units."""
    parts = [replace(part, brightness=float(_mapped(part.brightness, TISSUES, contrast))) for part in head]
    return scan(parts, pose, spacing, air=float(_mapped(AIR, TISSUES, contrast)))


def t1_scan_in(contrast: str, t1: Volume) -> Volume:
    voxels = ndimage.gaussian_filter(t1.voxels.astype(np.float32), 0.7 / t1.spacing)
    voxels /= np.quantile(voxels[voxels > voxels.mean()], 0.75)
    mapped = _mapped(voxels, REAL_TISSUES, contrast)
    # The step from skin to air passes through the brightness of bone and of fluid, but holds neither.
    parts, _ = ndimage.label(ndimage.minimum_filter(voxels < 0.2, (3 * SKIN / t1.spacing).astype(int) | 1))
    outside = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    rim = ndimage.maximum_filter(outside, (5 * SKIN / t1.spacing).astype(int) | 1) & (voxels < 0.7)
    air, skin = (_mapped(brightness, REAL_TISSUES, contrast) for brightness in (0, 0.7))
    mapped[rim] = np.interp(voxels[rim], (0.15, 0.6), (air, skin))
    return Volume(mapped.astype(np.float32), t1.affine)


def with_faults_of(contrast: str, volume: Volume, random: np.random.Generator) -> Volume:
    if contrast == "CT":
        return _as_a_ct_scanner_saves_it(volume, random)
    return with_scanner_faults(volume, random, noise=0.04 * float(np.quantile(volume.voxels[::4], 0.98)))


def _as_a_ct_scanner_saves_it(volume: Volume, random: np.random.Generator) -> Volume:
    """With a table and a head rest behind the patient, noise, metal, and padding outside the reconstructed circle."""
    voxels = volume.voxels.copy()
    x, y = np.meshgrid(*(np.linspace(-1, 1, length) for length in voxels.shape[:2]), indexing="ij")
    rest = (np.abs(np.hypot(x, y) - 0.93) < 0.02) & (y < -0.5)
    table = np.abs(y + 0.85 - 0.2 * x**2) < 0.015
    voxels[(rest | table)[..., None] & (voxels < CT_AIR / 2)] = 300
    voxels += 15 * random.standard_normal(voxels.shape, np.float32)
    voxels.flat[random.choice(np.flatnonzero(voxels > CT_AIR / 2), 20)] = 20_000
    voxels[np.hypot(x, y) > 1] = CT_PADDING
    return Volume(voxels.astype(np.int16), volume.affine)


def _mapped(t1: np.ndarray | float, tissues: dict[float, tuple[float, float, int]], contrast: str) -> np.ndarray:
    return np.asarray(np.interp(t1, list(tissues), [values[CONTRASTS.index(contrast)] for values in tissues.values()]))
