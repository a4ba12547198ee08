"""Heads of each contrast against a T1 template: python -m benchmarks.registration DATA_FOLDER

DATA_FOLDER, or its `heads` folder, holds T1 heads, sinus_boxes.json and the template that it names.
The synthetic head has its own template. A real head's true pose is taken to be the one that its T1 scan gets.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import ndimage
from threadpoolctl import threadpool_limits

from benchmarks.preparation import read_template
from data_prep.phantoms import head, sinus
from data_prep.phantoms.head import AIR, BONE, FAT, MUSCLE, blob
from data_prep.readers.reading import read_volume
from data_prep.readers.volume import Volume
from data_prep.registration.alignment import moved
from data_prep.registration.faults import crop_fault
from data_prep.registration.pyramid import shrunk
from data_prep.registration.rigid import Registrar
from data_prep.registration.template import Template
from data_prep.sampling.crops import region_crop
from data_prep.sampling.samples import CropQuality
from data_prep.settings import DataSettings, Region
from tests.data_prep.registration.contrasts import CONTRASTS, scan_in, t1_scan_in, with_faults_of

SPACING, FIELD, SIZE = 2.2, 128, 16
TOLERANCE = 2  # mm
NOT_HEADS = {
    "ball": [blob((0, 0, 0), np.subtract((75, 95, 95), 6 * n), tissue) for n, tissue in enumerate((FAT, BONE, MUSCLE))],
    "egg": [blob((0, 0, 0), (75, 95, 105), MUSCLE)],
    "chest": [
        blob((0, 0, 0), (95, 75, 300), FAT),
        blob((0, 0, 0), (88, 68, 300), MUSCLE),
        *(blob((x, 5, 20), (32, 45, 80), AIR) for x in (-42, 42)),
        blob((0, -45, 0), (14, 14, 300), BONE),
    ],
    "knee": [
        blob((0, 0, 0), (65, 70, 300), FAT),
        blob((0, 0, 0), (55, 60, 300), MUSCLE),
        *(blob((0, 5, z), (36, 30, 67), BONE) for z in (-70, 70)),
        *(blob((0, 5, z), (31, 25, 62), FAT) for z in (-70, 70)),
    ],
}
# What a field of view keeps: an axis, and from where to where along it, in mm from the middle of the sinuses.
CUT_OFF = {"top": (2, 25, 300), "back": (1, -300, -35), "neck": (2, -300, -20), "thin slab": (2, -6, 6)}


class Judge:
    def __init__(self, template: Template) -> None:
        self.template, self._boxes = template, list(template.regions.values())
        self.registrar = Registrar(template.volume, self._boxes)
        self.centres = np.array([np.add(box.min, box.max) / 2 for box in self._boxes])

    def __call__(self, scan: Volume, truth: np.ndarray) -> "Outcome":
        start = time.process_time()
        found = self.registrar.register(scan)
        seconds = time.process_time() - start
        settings, faults = DataSettings(manifest=Path()), []
        for box in self._boxes:
            coverage = region_crop(scan, found.pose, box, SIZE).coverage(self.template.crop(box, SIZE))
            faults.append(crop_fault(CropQuality(found.match, coverage, found.doubt), settings))
        error = np.linalg.norm(moved(self.centres, found.pose) - moved(self.centres, truth), axis=1).max()
        registered = not found.doubt and found.match >= settings.min_match
        return Outcome(float(error), registered, not all(faults), seconds)


@dataclass(frozen=True)
class Outcome:
    error: float  # mm, at the middle of the worse sinus
    registered: bool
    accepted: bool  # on at least one side, which must also lie in the scan
    seconds: float


@dataclass(frozen=True)
class Subject:
    judge: Judge
    scan: Callable[[str, np.ndarray], Volume]  # in a contrast and a pose, with no noise
    rest: np.ndarray  # its true pose before it is moved


def subjects(folder: Path) -> Iterator[Subject]:
    regions = {name: Region.model_validate(box) for name, box in sinus.REGIONS.items()}
    synthetic = Judge(Template(head.scan(head.average_head(), np.eye(4), SPACING), regions))
    yield Subject(synthetic, partial(synthetic_scan, head.average_head()), np.eye(4))
    template_file, template = read_template(folder)
    real = Judge(template)
    for path in sorted(folder.glob("*.nii.gz")):
        t1 = read_volume(path)
        in_contrast = cache(partial(converted, shrunk(t1, 2)))
        yield Subject(
            real, partial(resliced if path == template_file else tilted, in_contrast), real.registrar.register(t1).pose
        )


def synthetic_scan(parts: list[head.Blob], contrast: str, pose: np.ndarray) -> Volume:
    return head.scan(parts, pose, SPACING) if contrast == "T1" else scan_in(contrast, parts, pose, SPACING)


def converted(t1: Volume, contrast: str) -> Volume:
    return t1 if contrast == "T1" else t1_scan_in(contrast, t1)


def tilted(in_contrast: Callable[[str], Volume], contrast: str, pose: np.ndarray) -> Volume:
    """Moved with its own grid, as reslicing a head that its scan cuts off would leave it ending in mid-air."""
    source = in_contrast(contrast)
    around = (np.array([50, 50, 0]) / source.spacing).astype(int) * (contrast == "CT")  # room for the table
    affine = source.affine.copy()
    affine[:3, 3] = source.places(-around)
    voxels = np.pad(source.voxels, around[:, None], constant_values=source.voxels.min())
    return Volume(voxels, pose @ affine)


def resliced(in_contrast: Callable[[str], Volume], contrast: str, pose: np.ndarray) -> Volume:
    source = in_contrast(contrast)
    middle = moved(source.places((np.array([source.voxels.shape]) - 1) / 2), pose)[0]
    affine = np.diag([SPACING, SPACING, SPACING, 1])
    affine[:3, 3] = middle - SPACING * FIELD / 2
    to_source, air = np.linalg.inv(pose @ source.affine) @ affine, source.voxels.min()
    return Volume(ndimage.affine_transform(source.voxels, to_source, 0, (FIELD,) * 3, order=1, cval=air), affine)


def cut_off(scan: Volume, middle: np.ndarray, axis: int, low: float, high: float) -> Volume:
    first, last = np.clip(scan.indices(middle)[axis] + np.array([low, high]) / scan.spacing[axis], 0, None).astype(int)
    affine = scan.affine.copy()
    affine[:3, 3] += first * affine[:3, axis]
    return replace(scan, voxels=scan.voxels[(slice(None),) * axis + (slice(first, last),)], affine=affine)


def whole_heads(people: list[Subject], contrast: str, poses: int, random: np.random.Generator) -> None:
    outcomes = []
    for subject in itertools.islice(itertools.cycle(people), poses):
        pose = head.random_pose(random, degrees=30, millimetres=20)
        scan = head.in_random_axis_order(with_faults_of(contrast, subject.scan(contrast, pose), random), random)
        outcomes.append(subject.judge(scan, pose @ subject.rest))
    errors = np.array([outcome.error for outcome in outcomes])
    print(
        f"{contrast}: {sum(outcome.registered for outcome in outcomes)} of {poses} registered; error median "
        f"{np.median(errors):.2f} mm, worst {errors.max():.2f} mm; "
        f"{sum(outcome.accepted and outcome.error > TOLERANCE for outcome in outcomes)} accepted over {TOLERANCE} mm "
        f"off; {np.median([outcome.seconds for outcome in outcomes]):.2f} s each. Worst by head: "
        + ", ".join(f"{errors[first :: len(people)].max():.1f}" for first in range(min(poses, len(people))))
    )


def must_fail(people: list[Subject], random: np.random.Generator) -> None:
    accepted, total = [], 0
    for contrast in ("T2", "CT"):
        for subject, (name, parts) in itertools.product(people[:2], NOT_HEADS.items()):
            scan = synthetic_scan(parts, contrast, head.random_pose(random, degrees=20, millimetres=10))
            accepted += [f"{contrast} {name}"] * subject.judge(
                with_faults_of(contrast, scan, random), np.eye(4)
            ).accepted
            total += 1
        for subject, (name, kept) in itertools.product(people[::3], CUT_OFF.items()):
            middle = moved(subject.judge.centres, subject.rest).mean(axis=0)
            scan = cut_off(with_faults_of(contrast, subject.scan(contrast, np.eye(4)), random), middle, *kept)
            accepted += [f"{contrast} {name}"] * subject.judge(scan, subject.rest).accepted
            total += 1
    print(f"other anatomy, and scans without the sinuses: {len(accepted)} of {total} accepted {accepted or ''}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--poses", type=int, default=50)
    parser.add_argument("--contrasts", nargs="*", default=["T1", *CONTRASTS])
    arguments = parser.parse_args()
    folder = arguments.data / "heads" if (arguments.data / "heads").is_dir() else arguments.data
    with threadpool_limits(1):
        people = list(subjects(folder))
        for contrast in arguments.contrasts:
            whole_heads(people, contrast, arguments.poses, np.random.default_rng(list(contrast.encode())))
        must_fail(people, np.random.default_rng(0))


if __name__ == "__main__":
    main()
