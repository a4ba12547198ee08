"""Rigid registration to a template: many starting poses, the best few refined, and the result judged.

The search lets the size vary, since a head larger than the template otherwise settles too high or too low.
The last fit is to the surroundings of the regions, and its scale is dropped, so crops keep their true size.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from data_prep.errors import InputError
from data_prep.readers.volume import Volume
from data_prep.registration.alignment import TemplatePoints, moved, scale_of
from data_prep.registration.pyramid import Level, foreground, pyramid, shrunk
from data_prep.settings import Region

# Lengths are in units of the finest scale, which follows the template's size: about 2 mm for a head.
UNITS_IN_RADIUS = 36
SURROUNDINGS = 10  # how far around a region its fit and its match reach
DISTINCT = 5  # poses that put the regions this far apart are different answers
START_SHIFT = 15
RIVAL_SHARE = 0.9  # a different answer that scores this share of the best one leaves the pose in doubt
LEAST_POINTS = 50


@dataclass(frozen=True)
class Registration:
    pose: np.ndarray  # rigid, from the template's mm to the scan's
    matches: list[float]  # for each region, the correlation with the template: overall or around it, whichever is less
    doubt: str | None


class Registrar:
    def __init__(self, template: Volume, regions: list[Region]) -> None:
        body = foreground(shrunk(template, 4 * template.spacing.min()))
        self._centre = body.mean(axis=0)
        self._unit = float(np.sqrt(body.var(axis=0).sum())) / UNITS_IN_RADIUS
        self._scales = [max(self._unit * factor, template.spacing.min()) for factor in (1, 2, 4)]
        fine, middle, coarse = pyramid(template, self._scales)
        self._coarse = TemplatePoints(coarse, _near_body(coarse), 500)
        self._middle = TemplatePoints(middle, _near_body(middle), 2500)
        self._fine = TemplatePoints(fine, np.any([self._around(region, fine) for region in regions], 0), 12000)
        self._around_regions = [TemplatePoints(middle, self._around(region, middle), 4000) for region in regions]
        self._box_corners = np.array([corner for region in regions for corner in (region.min, region.max)])

    def register(self, scan: Volume) -> Registration:
        fine, middle, coarse = pyramid(scan, self._scales)
        body = foreground(coarse.brightness)
        poses = self._starts(body.mean(axis=0) if len(body) else scan.affine[:3, 3])
        for points, level, steps, keep in (
            (self._coarse, coarse, 8, 16),
            (self._coarse, coarse, 12, 5),
            (self._middle, middle, 12, 2),
        ):
            poses, scores = self._best_distinct(points, level, points.improve(level, poses, steps), keep)
        overall = self._middle.match(middle, poses[:1])[0][0]
        start = poses[0]
        pose = self._fine.improve(fine, start[None], 25)[0]

        doubt = None
        if len(scores) > 1 and scores[1] > RIVAL_SHARE * scores[0]:
            doubt = f"two poses {self._apart(poses[0], poses[1]):.0f} mm apart fit about equally well"
        elif self._apart(start, pose) > 2 * DISTINCT * self._unit:
            doubt = f"the regions fit best {self._apart(start, pose):.0f} mm from where the whole scan puts them"
        matches = [float(min(overall, points.match(middle, pose[None])[0][0])) for points in self._around_regions]
        return Registration(self._without_scale(pose), matches, doubt)

    def _starts(self, scan_centre: np.ndarray) -> np.ndarray:
        """Every way of lying along the scanner's axes; and, near upright, nods and shifts for a scan cut short."""
        lying = [(turn, np.zeros(3)) for turn in Rotation.create_group("O").as_matrix()]
        tilts = Rotation.from_rotvec(np.vstack([40 * np.eye(3), -40 * np.eye(3)]), degrees=True).as_matrix()
        nods = Rotation.from_rotvec([[angle, 0, 0] for angle in (-20, 0, 20)], degrees=True).as_matrix()
        shifts = START_SHIFT * self._unit * np.array([[0, 0, 1], [0, 0, -1], [0, 1, 0]])
        starts = [*lying, *itertools.product(tilts, [np.zeros(3)]), *itertools.product(nods, shifts)]
        poses = np.tile(np.eye(4), (len(starts), 1, 1))
        for pose, (turn, shift) in zip(poses, starts, strict=True):
            pose[:3, :3], pose[:3, 3] = turn, scan_centre - turn @ (self._centre + shift)
        return poses

    def _best_distinct(
        self, points: TemplatePoints, scan: Level, poses: np.ndarray, keep: int
    ) -> tuple[np.ndarray, np.ndarray]:
        correlation, overlap = points.match(scan, poses)
        scores = correlation * np.sqrt(overlap)  # a sliver of overlap can correlate well by chance
        kept: list[int] = []
        for index in np.argsort(-scores, kind="stable"):
            if len(kept) < keep and all(self._apart(poses[index], poses[k]) > DISTINCT * self._unit for k in kept):
                kept.append(index)
        return poses[kept], scores[kept]

    def _apart(self, pose: np.ndarray, other: np.ndarray) -> float:
        return float(np.linalg.norm(moved(self._box_corners, pose) - moved(self._box_corners, other), axis=1).mean())

    def _without_scale(self, pose: np.ndarray) -> np.ndarray:
        """The rigid pose that puts the middle of the regions in the same place."""
        rigid, middle = np.eye(4), self._box_corners.mean(axis=0, keepdims=True)
        rigid[:3, :3] = pose[:3, :3] / scale_of(pose)
        rigid[:3, 3] = (moved(middle, pose) - moved(middle, rigid))[0]
        return rigid

    def _around(self, region: Region, level: Level) -> np.ndarray:
        chosen = _near_body(level)
        places = level.brightness.places(np.argwhere(chosen))
        reach = SURROUNDINGS * self._unit
        chosen[chosen.copy()] = ((places > np.array(region.min) - reach) & (places < np.array(region.max) + reach)).all(
            axis=1
        )
        if chosen.sum() < LEAST_POINTS:
            raise InputError(f"The template shows nothing to register around the box {region.min} to {region.max}.")
        return chosen


def _near_body(level: Level) -> np.ndarray:
    """The body with its cavities and a rim of air."""
    voxels = level.brightness.voxels
    return ndimage.maximum_filter(voxels > voxels.mean(), 5)
