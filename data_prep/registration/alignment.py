"""Improving many poses at once, by maximising their correlation with the template.

This is the enhanced correlation coefficient method in inverse compositional form:
the derivatives are the template's, so they are computed once for a whole cohort.
Where a scan comes as bands of intensity, each pose is judged by the blend of them that is most like the template.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from data_prep.registration.pyramid import Level

SCALE_LIMITS = (0.75, 1.33)
RIDGE = 1e-3


class TemplatePoints:
    """Points of the template at one level, and how their contrast changes with the pose."""

    def __init__(self, level: Level, chosen: np.ndarray, most: int) -> None:
        indices = np.argwhere(chosen)
        if len(indices) > most:
            indices = indices[np.sort(np.random.RandomState(0).permutation(len(indices))[:most])]
        at, affine = tuple(indices.T), level.brightness.affine
        self.points = level.brightness.places(indices)
        self.centre = self.points.mean(axis=0)
        self.values = level.contrast[at].astype(float)
        slope = np.stack([along[at] for along in np.gradient(level.contrast)], axis=1) @ np.linalg.inv(affine[:3, :3])
        arm = self.points - self.centre
        # A pose's parameters: a shift, a rotation vector and the logarithm of a scale.
        self._derivatives = np.column_stack([slope, np.cross(arm, slope), (arm * slope).sum(axis=1)])
        self._products = (self._derivatives[:, :, None] * self._derivatives[:, None, :]).reshape(len(arm), -1)

    def _contrast_in(self, scan: Level, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scan's contrast at the points under each pose, and whether each point lies inside the scan."""
        to_voxels = np.linalg.inv(scan.brightness.affine) @ poses
        places = (to_voxels[:, :3, :3] @ self.points.T + to_voxels[:, :3, 3:]).swapaxes(0, 1)
        stack = scan.contrast.reshape(-1, *scan.contrast.shape[-3:])
        values = np.stack([ndimage.map_coordinates(band, places, float, order=1, cval=np.nan) for band in stack], 1)
        inside = ~np.isnan(values[:, 0])
        values = np.where(inside[:, None], values, 0)
        return self._best_blend(values, inside) if len(stack) > 1 else values[:, 0], inside

    def _best_blend(self, bands: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """A ridge regression of the template's values on the bands, for each pose."""
        count = np.maximum(inside.sum(axis=1), 1)[:, None, None]
        bands = bands - inside[:, None] * bands.sum(axis=2, keepdims=True) / count
        products = bands @ bands.mT + RIDGE * count * np.eye(bands.shape[1])
        return (np.linalg.solve(products, (bands @ self.values)[..., None]).mT @ bands)[:, 0]

    def match(self, scan: Level, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pose's correlation over the points inside the scan, and the share of such points."""
        values, inside = self._contrast_in(scan, poses.reshape(-1, 4, 4))
        seen, expected, _ = self._standardised(values, inside)
        return (seen * expected).sum(axis=1).reshape(poses.shape[:-2]), inside.mean(axis=1).reshape(poses.shape[:-2])

    def improve(self, scan: Level, poses: np.ndarray, steps: int) -> np.ndarray:
        count = self._derivatives.shape[1]
        for _ in range(steps):
            values, inside = self._contrast_in(scan, poses)
            seen, expected, length = self._standardised(values, inside)
            correlation = (seen * expected).sum(axis=1, keepdims=True)
            residual = (seen / np.maximum(correlation, 0.3) - expected) * length
            curvature = (inside @ self._products).reshape(-1, count, count) + 1e-6 * np.eye(count)
            change = np.linalg.solve(curvature, (residual @ self._derivatives)[..., None])[..., 0]
            poses = poses @ self._undoing(change, scale_of(poses))
            if np.abs(change[:, :3]).max() < 0.01 and np.abs(change[:, 3:]).max() < 2e-4:
                break
        return poses

    def _standardised(self, values: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scan's and the template's values inside the scan as centred unit vectors, and the latter's length."""
        both = np.stack([values, self.values * inside])
        both -= inside * both.sum(axis=2, keepdims=True) / np.maximum(inside.sum(axis=1, keepdims=True), 1)
        lengths = np.linalg.norm(both, axis=2, keepdims=True) + 1e-9
        seen, expected = both / lengths
        return seen, expected, lengths[1]

    def _undoing(self, change: np.ndarray, scales: np.ndarray) -> np.ndarray:
        undo = np.tile(np.eye(4), (len(change), 1, 1))
        wanted = np.clip(scales * np.exp(-change[:, 6].clip(-0.1, 0.1)), *SCALE_LIMITS)
        undo[:, :3, :3] = Rotation.from_rotvec(-change[:, 3:6]).as_matrix() * (wanted / scales)[:, None, None]
        undo[:, :3, 3] = self.centre - (undo[:, :3, :3] @ (self.centre + change[:, :3])[..., None])[..., 0]
        return undo


def scale_of(poses: np.ndarray) -> np.ndarray:
    return np.linalg.norm(poses[..., :3, 0], axis=-1)


def moved(points: np.ndarray, poses: np.ndarray) -> np.ndarray:
    return points @ poses[..., :3, :3].mT + poses[..., None, :3, 3]
