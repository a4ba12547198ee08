"""Rigid registration to a template: many starting poses, the best few refined, and the result judged.

The search lets the size vary, since a head larger than the template otherwise settles too high or too low.
The last fit is to the surroundings of the regions, and its scale is dropped, so crops keep their true size.
A scan is first taken to have the template's contrast, which is quick. If it seems not to, its intensities are remapped.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from data_prep.errors import InputError
from data_prep.readers.volume import Volume
from data_prep.registration.alignment import TemplatePoints, moved, scale_of
from data_prep.registration.bands import Bands
from data_prep.registration.pyramid import Level, foreground, pyramid, shrunk
from data_prep.settings import Region

# Lengths are in units of the finest scale, which follows the template's size: about 2 mm for a head.
UNITS_IN_RADIUS = 36
SURROUNDINGS = 10  # how far around a region its fit and its match reach
DISTINCT = 5  # poses that put the regions this far apart are different answers
START_SHIFT = 15
RIVAL_SHARE = 0.9  # a different answer that scores this share of the best one leaves the pose in doubt
LEAST_POINTS = 50
SURE_MATCH = 0.5  # below this, a scan's contrast is always looked into
REMAPPING_GAIN = 0.1  # remapping adds less than this to the correlation of a scan with the template's contrast
LEAST_INNER_MATCH = 0.25  # any round thing has a head's outline, but stays below 0.2 inside it
LEAST_OVERLAP = 0.2
SIZES = (0.9, 1.0, 1.1)  # bright bone can pass for the fat around it, in a head of another size


@dataclass(frozen=True)
class Registration:
    pose: np.ndarray  # rigid, from the template's mm to the scan's
    match: float  # the correlation with the template: the least of overall and around each region in the scan
    doubt: str | None
    other_contrast: bool  # than the template's


@dataclass(frozen=True)
class _Answer:
    overall: np.ndarray  # the pose that fits the whole scan
    pose: np.ndarray  # refined to fit the regions
    rival: np.ndarray | None  # a different pose that fits about as well


class Registrar:
    def __init__(self, template: Volume, regions: list[Region]) -> None:
        body = foreground(shrunk(template, 4 * template.spacing.min()))
        self._centre = body.mean(axis=0)
        self._unit = float(np.sqrt(body.var(axis=0).sum())) / UNITS_IN_RADIUS
        self._scales = [max(self._unit * factor, template.spacing.min()) for factor in (1, 2, 4)]
        fine, middle, coarse = pyramid(shrunk(template, self._scales[0]), self._scales)
        self._coarse = TemplatePoints(coarse, _near_body(coarse), 500)
        self._middle = TemplatePoints(middle, _near_body(middle), 2500)
        self._inner = TemplatePoints(middle, _inside_body(middle), 2500)
        self._fine = TemplatePoints(fine, np.any([self._around(region, fine) for region in regions], 0), 12000)
        around = [self._around(region, middle) for region in regions]
        self._around_each = [TemplatePoints(middle, chosen, 4000) for chosen in around]
        self._around_all = TemplatePoints(middle, np.any(around, 0), 1500)
        self._box_corners = np.array([corner for region in regions for corner in (region.min, region.max)])

    def register(self, scan: Volume) -> Registration:
        small = shrunk(scan, self._scales[0])
        fine, middle, coarse = pyramid(small, self._scales)
        direct = self._search_directly(fine, middle, coarse)
        found = self._judged(direct, middle)
        if not found.doubt and found.match >= SURE_MATCH and self._remapping_agrees(direct, small, middle):
            return found

        bands = Bands(small)
        banded_middle, banded_coarse = bands.levels(self._scales[1:])
        remapped = self._search_remapping(bands, banded_middle, banded_coarse, direct.overall)
        other_contrast = _gain(self._middle, banded_middle, middle, remapped.overall) >= REMAPPING_GAIN
        if not other_contrast and not found.doubt and self._apart(direct.pose, remapped.pose) < DISTINCT * self._unit:
            return replace(found, doubt=self._only_outline(direct, banded_middle))
        found = self._judged(remapped, banded_middle)
        doubt = self._only_outline(remapped, banded_middle) or self._too_little(remapped, banded_middle) or found.doubt
        return replace(found, doubt=doubt, other_contrast=other_contrast)

    def _search_directly(self, fine: Level, middle: Level, coarse: Level) -> _Answer:
        poses = self._middle.improve(middle, self._promising(coarse, 5), 12)
        scores = _score(self._middle, middle, poses)
        best, rival = self._best_and_rival(poses, scores)
        return _Answer(poses[best], self._fine.improve(fine, poses[best, None], 25)[0], rival)

    def _search_remapping(self, bands: Bands, middle: Level, coarse: Level, direct: np.ndarray) -> _Answer:
        """Remapping flatters wrong poses, so more are kept, and the fit at the regions has a say in the choice."""
        promising = self._promising(coarse, 6)
        starts = np.concatenate([direct[None], *(self._resized(promising, size) for size in SIZES)])
        overall = self._middle.improve(middle, starts, 12)
        overall = overall[self._distinct(overall, _score(self._middle, middle, overall), 5)]
        poses = self._around_all.improve(middle, overall, 15)
        scores = _score(self._middle, middle, overall) + _score(self._around_all, middle, poses)
        best, rival = self._best_and_rival(poses, scores)
        fine = bands.level_around(moved(self._fine.points, poses[best]), self._scales[0])
        return _Answer(overall[best], self._fine.improve(fine, poses[best, None], 25)[0], rival)

    def _promising(self, coarse: Level, count: int) -> np.ndarray:
        body = foreground(coarse.brightness)
        poses = self._starts(body.mean(axis=0) if len(body) else coarse.brightness.affine[:3, 3])
        for steps, keep in ((8, 16), (12, count)):
            poses = self._coarse.improve(coarse, poses, steps)
            poses = poses[self._distinct(poses, _score(self._coarse, coarse, poses), keep)]
        return poses

    def _judged(self, answer: _Answer, middle: Level) -> Registration:
        doubt = None
        if answer.rival is not None:
            doubt = f"two poses {self._apart(answer.pose, answer.rival):.0f} mm apart fit about equally well"
        elif (drift := self._apart(answer.overall, answer.pose)) > 2 * DISTINCT * self._unit:
            doubt = f"the regions fit best {drift:.0f} mm from where the whole scan puts them"
        # A region that the scan leaves out says nothing of the pose, and its crop is refused for that.
        around = [points.match(middle, answer.pose) for points in self._around_each]
        matches = [float(match) for match, overlap in around if overlap >= LEAST_OVERLAP] or [0]
        match = min(float(self._middle.match(middle, answer.overall)[0]), *matches)
        return Registration(self._without_scale(answer.pose), match, doubt, other_contrast=False)

    def _remapping_agrees(self, answer: _Answer, small: Volume, middle: Level) -> bool:
        """A quick look around the regions: remapping neither moves the pose nor adds much to its fit."""
        points, bands = self._around_all, Bands(shrunk(small, self._scales[1]))
        banded = bands.level_around(moved(points.points, answer.pose), self._scales[1])
        pose = points.improve(banded, answer.pose[None], 4)[0]
        stays = self._apart(pose, answer.pose) < 2 * self._unit
        return stays and _gain(points, banded, middle, pose) < REMAPPING_GAIN

    def _only_outline(self, answer: _Answer, banded: Level) -> str | None:
        inner = self._inner.match(banded, answer.overall)[0]
        return f"only its outline fits; its inside matches by {inner:.2f}" if inner < LEAST_INNER_MATCH else None

    def _too_little(self, answer: _Answer, banded: Level) -> str | None:
        """The less a scan shows, the better its inside must fit, as some blend suits any sliver."""
        overlap = self._middle.match(banded, answer.overall)[1]
        if overlap < LEAST_OVERLAP or _score(self._inner, banded, answer.overall) < LEAST_INNER_MATCH:
            return f"it shows only {overlap:.0%} of what the template shows, which is too little to be sure"
        return None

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

    def _resized(self, poses: np.ndarray, size: float) -> np.ndarray:
        change = np.diag([size, size, size, 1])
        change[:3, 3] = (1 - size) * self._centre
        return poses @ change

    def _distinct(self, poses: np.ndarray, scores: np.ndarray, keep: int) -> list[int]:
        """Which poses are the best different answers, best first."""
        kept: list[int] = []
        for index in np.argsort(-scores, kind="stable"):
            if len(kept) < keep and all(self._apart(poses[index], poses[k]) > DISTINCT * self._unit for k in kept):
                kept.append(index)
        return kept

    def _best_and_rival(self, poses: np.ndarray, scores: np.ndarray) -> tuple[int, np.ndarray | None]:
        best, *next_best = self._distinct(poses, scores, 2)
        return best, next((poses[other] for other in next_best if scores[other] > RIVAL_SHARE * scores[best]), None)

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


def _inside_body(level: Level) -> np.ndarray:
    """What lies well below the skin; or all of a body too thin to have that."""
    voxels = level.brightness.voxels
    inside = ndimage.minimum_filter(ndimage.maximum_filter(voxels > voxels.mean(), 7), 15)
    return inside if inside.sum() >= 10 * LEAST_POINTS else _near_body(level)


def _score(points: TemplatePoints, scan: Level, poses: np.ndarray) -> np.ndarray:
    correlation, overlap = points.match(scan, poses)
    return correlation * np.sqrt(overlap)  # a sliver of overlap can correlate well by chance


def _gain(points: TemplatePoints, banded: Level, plain: Level, pose: np.ndarray) -> float:
    return float(points.match(banded, pose)[0] - points.match(plain, pose)[0])
