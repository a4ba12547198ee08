"""Compare DICOM volumes with dcm2niix's: python -m tests.data_prep.readers.against_dcm2niix FOLDER ...

Every series under the folders is compared, and the command fails if one disagrees.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import dcm2niix
import nibabel
import numpy as np
from scipy import ndimage

from data_prep.errors import InputError
from data_prep.readers.dicom.files import is_series
from data_prep.readers.reading import read_volume


@dataclass(frozen=True)
class Agreement:
    value: float  # the largest difference between voxels
    # dcm2niix resamples a tilted or uneven series into a second file, and only that one claims the true shape.
    millimetres: float | None = None  # the largest distance between voxels' places, where it wrote one file
    correlation: float | None = None  # of the second file with this volume, at the same places in the patient

    @property
    def holds(self):
        return self.value < 1e-3 and (self.millimetres < 0.01 if self.correlation is None else self.correlation > 0.99)


def agreement(folder):
    ours = read_volume(folder, sides_matter=True)
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([dcm2niix.bin, "-g", "i", "-f", "v", "-o", out, folder], check=True, capture_output=True)
        plain, *resampled = [
            nibabel.as_closest_canonical(nibabel.load(file, mmap=False))
            for file in sorted(Path(out).glob("*.nii"), key=lambda file: len(file.name))
        ]
        value = float(np.abs(plain.get_fdata() - ours.voxels).max())
        theirs = resampled[-1] if resampled else plain
        indices, values = np.argwhere(np.ones(theirs.shape, bool)), theirs.get_fdata().ravel()
    places = nibabel.affines.apply_affine(theirs.affine, indices)
    if not resampled:
        return Agreement(value, millimetres=float(np.linalg.norm(places - ours.places(indices), axis=1).max()))
    found = ours.indices(places)
    inside = ((found >= 1) & (found <= np.subtract(ours.voxels.shape, 2))).all(axis=1)
    sampled = ndimage.map_coordinates(ours.voxels, found[inside].T, float, order=1)
    return Agreement(value, correlation=float(np.corrcoef(sampled, values[inside])[0, 1]))


def main(roots):
    results = []
    for folder in (path for root in roots for path in (root, *sorted(root.rglob("*"))) if path.is_dir()):
        try:
            if is_series(folder):
                results.append(agreement(folder))
                print(f"{folder.name}: {results[-1]}")
        except InputError as error:
            print(f"{folder.name} is refused: {error}")
    return 0 if results and all(result.holds for result in results) else 1


if __name__ == "__main__":
    sys.exit(main([Path(root) for root in sys.argv[1:]]))
