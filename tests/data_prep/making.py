"""Small files and cohorts for the tests of preparation."""

import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from data_prep.cohort.prepare import prepare
from data_prep.manifest.samples import read_manifest
from data_prep.manifest.table import write_table
from data_prep.phantoms import head
from data_prep.phantoms.sinus import REGIONS
from data_prep.readers.nifti import write_nifti
from data_prep.settings import DataSettings

AFFINE = np.array([[2.0, 0, 0, -10], [0, 1.5, 0, 4], [0, 0, 3, 7], [0, 0, 0, 1]])
REGION_BOX = {"min": [0, 0, 0], "max": [1, 1, 1]}
HEADS = {"template": "t.nii", "regions": {"left": REGION_BOX, "right": REGION_BOX | {"mirror": True}}}
TEMPLATE = head.scan(head.average_head(), np.eye(4), 3)
REPOSITORY = Path(__file__).parents[2]


def voxels(seed=0, shape=(10, 12, 9)):
    return np.random.default_rng(seed).integers(0, 1000, shape).astype(np.int16)


def picture(seed=0, shape=(48, 64)):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(*shape, 3)), (2, 2, 0))
    return Image.fromarray((128 + 40 * smooth / smooth.std()).clip(0, 255).astype(np.uint8))


def save_nifti(path, array, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(array, affine), path)
    return path


def save_dicom(folder, array, affine=AFFINE, series="T1", slope=1):
    """A slice for each index of the last axis, with names and instance numbers in no useful order."""
    folder.mkdir(parents=True, exist_ok=True)
    lps = np.diag([-1, -1, 1, 1]) @ affine
    spacing = np.linalg.norm(lps[:3, :2], axis=0)
    paths = []
    for k, number in enumerate(np.random.default_rng(0).permutation(array.shape[2]).tolist()):
        data = pydicom.Dataset()
        data.SOPClassUID, data.Modality = pydicom.uid.CTImageStorage, "CT"
        data.SeriesInstanceUID = pydicom.uid.generate_uid(entropy_srcs=[series])
        data.SeriesDescription, data.InstanceNumber = series, number
        data.ImagePositionPatient = (lps @ [0, 0, k, 1])[:3].round(5).tolist()
        data.ImageOrientationPatient = (lps[:3, :2] / spacing).T.ravel().round(7).tolist()
        data.PixelSpacing = spacing[::-1].round(5).tolist()
        data.RescaleSlope, data.RescaleIntercept = slope, 0
        data.set_pixel_data(np.ascontiguousarray(array[:, :, k].T), "MONOCHROME2", 16)
        paths.append(folder / f"{series}{number}")
        data.save_as(paths[-1], enforce_file_format=True)
    return paths


def crop_rows(folder, count=4):
    for number in range(count):
        save_nifti(folder / f"s{number}.nii.gz", voxels(number))
    return [{"path": f"s{n}.nii.gz", "patient": f"p{n}", "label": "ab"[n % 2]} for n in range(count)]


def settings_for(folder, rows=None, **options):
    if rows:
        write_table(folder / "cohort.csv", rows)
    section = {"manifest": "cohort.csv", "positive": "a", "size": 8} | options
    return DataSettings.model_validate(section, context={"folder": folder})


def prepared(folder, rows=None, *, into="prepared", workers=1, for_prediction=False, **options):
    settings = settings_for(folder, rows, **options)
    return prepare(read_manifest(settings, for_prediction=for_prediction), settings, folder / into, workers=workers)


def image_rows(folder, count=6):
    for number in range(count):
        picture(number).save(folder / f"s{number}.png")
    return [{"path": f"s{n}.png", "patient": f"p{n}", "label": "ab"[n % 2]} for n in range(count)]


def save_reoriented(source, target):
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(source, sitk.sitkFloat32), "PIR"), target)


def prepare_heads(folder, heads, **options):
    write_nifti(TEMPLATE, folder / "template.nii")
    for name, volume in heads.items():
        write_nifti(volume, folder / f"{name}.nii")
    section = {"template": "template.nii", "regions": REGIONS, "size": 16} | options
    return prepared(folder, [{"path": f"{name}.nii"} for name in heads], for_prediction=True, **section)


def python(code, *prefix):
    done = subprocess.run([*prefix, sys.executable, "-c", code], capture_output=True, text=True, cwd=REPOSITORY)
    assert done.returncode == 0, done.stderr
    return done.stdout
