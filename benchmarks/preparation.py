"""Speed and accuracy of preparation: python -m benchmarks.preparation DATA_FOLDER

DATA_FOLDER, or its `heads` folder, holds sinus_boxes.json and the template that it names. All runs on one thread.
"""

import argparse
import json
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from threadpoolctl import threadpool_limits

from benchmarks.large_ct import large_ct
from data_prep.cohort.prepare import prepare
from data_prep.manifest.samples import read_manifest
from data_prep.manifest.source import Source
from data_prep.manifest.table import write_table
from data_prep.memory_budget import reserve_nothing
from data_prep.phantoms.head import in_random_axis_order, random_pose, with_scanner_faults
from data_prep.readers.nifti import write_nifti
from data_prep.readers.reading import read_volume
from data_prep.readers.volume import Volume
from data_prep.registration.alignment import moved
from data_prep.registration.heads import head_sampler
from data_prep.registration.rigid import Registrar
from data_prep.registration.template import Template
from data_prep.sampling.crops import region_crop
from data_prep.sampling.grids import box_grid
from data_prep.settings import DataSettings, Preprocessing, Region

PAPER_SHAPE = (173, 319, 319)
SIZE = 32
MARGIN = 5
BEAD_RADIUS = 5
LPS = np.array([-1, -1, 1])


def read_template(folder: Path) -> tuple[Path, Template]:
    boxes = json.loads((folder / "sinus_boxes.json").read_bytes())
    regions = {
        side: Region(
            min=np.subtract(boxes[side]["min"], MARGIN).tolist(),
            max=np.add(boxes[side]["max"], MARGIN).tolist(),
            mirror=side == "right",
        )
        for side in ("left", "right")
    }
    return folder / boxes["template"], Template(read_volume(folder / boxes["template"]), regions)


def corners_of(template: Template) -> np.ndarray:
    ranges = (np.array([box.min, box.max]).T for box in template.regions.values())
    return np.vstack([np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3) for axes in ranges])


def error_of(found: np.ndarray, pose: np.ndarray, template: Template) -> float:
    """The largest distance, in mm, of a box's corner from where it belongs."""
    return float(np.linalg.norm(found - moved(corners_of(template), pose), axis=1).max())


def write_posed(
    head: Volume, pose: np.ndarray, shape: tuple[int, ...], field: np.ndarray, path: Path, random: np.random.Generator
) -> None:
    """The head scanned again in another pose, with noise of 3% of its bright tissue and a bias field."""
    affine = np.diag([*(field / shape), 1.0])
    affine[:3, 3] = head.places((np.array(head.voxels.shape) - 1) / 2) - field / 2
    to_voxels = np.linalg.inv(head.affine) @ np.linalg.inv(pose) @ affine
    posed = Volume(ndimage.affine_transform(head.voxels, to_voxels, output_shape=shape, order=1), affine)
    posed = with_scanner_faults(posed, random, noise=0.03 * float(np.quantile(head.voxels[::4], 0.98)))
    posed = in_random_axis_order(posed, random)
    write_nifti(Volume((posed.voxels * (4095 / posed.voxels.max())).astype(np.int16), posed.affine), path)


def textbook(fixed: sitk.Image, scan: Path, template: Template) -> sitk.Transform:
    """The usual SimpleITK registration (Mattes, 1% of voxels, shrink factors 4, 2, 1), then the two crops."""
    moving = sitk.ReadImage(str(scan), sitk.sitkFloat32)
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(50)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.01, seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.01, 200, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    method.SetSmoothingSigmasPerLevel([2, 1, 0])
    moments = sitk.CenteredTransformInitializerFilter.MOMENTS
    method.SetInitialTransform(sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform(), moments))
    transform = method.Execute(fixed, moving)
    for box in template.regions.values():
        grid = box_grid(np.array(box.min), np.array(box.max), SIZE)
        origin, spacing, direction = grid[:3, 3] * LPS, np.diag(grid)[:3], np.diag(LPS * 1.0).ravel()
        crop = sitk.Resample(moving, [SIZE] * 3, transform, sitk.sitkLinear, origin, spacing, direction)
        sitk.RescaleIntensity(crop, -1, 1)
    return transform


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(template_file: Path, template: Template, scratch: Path, rounds: int) -> None:
    """From the file to two crops. Each pipeline has its template in memory, as it would within a cohort."""
    random = np.random.default_rng(0)
    fixed = sitk.ReadImage(str(template_file), sitk.sitkFloat32)
    ours = head_sampler(Preprocessing(kind="volume", size=SIZE), template)
    registrar = Registrar(template.volume, list(template.regions.values()))
    scan, ratios = scratch / "paper_size.nii.gz", []
    for _ in range(rounds):
        pose = random_pose(random, degrees=10, millimetres=10)
        write_posed(template.volume, pose, PAPER_SHAPE, np.array([176.0, 250, 250]), scan, random)
        own_seconds = seconds(partial(ours, Source(scan, scan.name, (), None, ()), reserve_nothing))
        start = time.perf_counter()
        transform = textbook(fixed, scan, template)
        textbook_seconds = time.perf_counter() - start
        corners = corners_of(template)
        theirs = np.array([transform.TransformPoint(corner) for corner in corners * LPS]) * LPS
        own = moved(corners, registrar.register(read_volume(scan)).pose)
        ratios.append(textbook_seconds / own_seconds)
        print(
            f"  textbook {textbook_seconds:.1f} s, error {error_of(theirs, pose, template):.2f} mm; "
            f"nestfold {own_seconds:.2f} s, error {error_of(own, pose, template):.2f} mm"
        )
    print(f"paper-size scan: {statistics.median(ratios):.1f}x the textbook pipeline (median of {rounds})")


def accuracy(template: Template, scratch: Path, poses: int) -> None:
    random = np.random.default_rng(1)
    left, right = template.regions.values()
    head = Volume(template.volume.voxels.copy(), template.volume.affine)
    places = head.places(np.moveaxis(np.indices(head.voxels.shape, np.int16), 0, -1))
    head.voxels[np.linalg.norm(places - np.array([left.min, left.max]).mean(axis=0), axis=-1) < BEAD_RADIUS] = (
        3 * head.voxels.max()
    )
    registrar = Registrar(template.volume, [left, right])
    least_match = DataSettings(manifest=scratch).min_match
    errors, beads, flagged = [], 0, 0
    for _ in range(poses):
        pose = random_pose(random, degrees=30, millimetres=40)
        write_posed(head, pose, (176,) * 3, np.full(3, 300.0), scratch / "posed.nii", random)
        scan = read_volume(scratch / "posed.nii")
        found = registrar.register(scan)
        errors.append(error_of(moved(corners_of(template), found.pose), pose, template))
        flagged += bool(found.doubt) or found.match < least_match
        middles = [region_crop(scan, found.pose, box, SIZE).pixels[15:17, 15:17, 15:17].mean() for box in (left, right)]
        beads += middles[0] > 0.8 and middles[1] < 0
    print(
        f"{poses} poses: error at the boxes' corners median {np.median(errors):.2f} mm, worst {max(errors):.2f} mm; "
        f"bead in the left crop only in {beads}; {flagged} flagged"
    )


def scaling(scratch: Path, counts: tuple[int, ...]) -> None:
    random = np.random.default_rng(2)
    rows = [{"path": f"{number}.nii.gz", "patient": number, "label": number % 2} for number in range(max(counts))]
    for row in rows:
        write_nifti(Volume(random.integers(0, 256, (28,) * 3, np.uint8), np.eye(4)), scratch / str(row["path"]))

    def prepare_first(count: int, name: str) -> None:
        settings = DataSettings(manifest=scratch / f"{count}.csv", positive="1", cache=scratch / name / "cache")
        prepare(read_manifest(settings), settings, scratch / name / "prepared", workers=1)

    for count in (10, *counts):
        write_table(scratch / f"{count}.csv", rows[:count])
    prepare_first(10, "warm-up")
    for count in counts:
        cold, again = (seconds(partial(prepare_first, count, f"timed{count}")) for _ in range(2))
        tracemalloc.start()
        prepare_first(count, f"traced{count}")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{count} small scans: {1000 * cold / count:.1f} ms each, {again:.2f} s again, peak {peak / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--poses", type=int, default=50)
    arguments = parser.parse_args()
    folder = arguments.data / "heads" if (arguments.data / "heads").is_dir() else arguments.data
    template_file, template = read_template(folder)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as scratch:
        large_ct(Path(scratch))
        race(template_file, template, Path(scratch), arguments.rounds)
        accuracy(template, Path(scratch), arguments.poses)
        scaling(Path(scratch), (200, 2000))


if __name__ == "__main__":
    main()
