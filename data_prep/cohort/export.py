"""Writing prepared samples as files that a viewer opens."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from data_prep.cohort.prepared import Cohort
from data_prep.errors import InputError
from data_prep.hashing import bytes_digest
from data_prep.ledger import Ledger
from data_prep.manifest.samples import Manifest
from data_prep.owned_folder import OwnedFolder
from data_prep.readers.nifti import write_nifti
from data_prep.readers.volume import Volume
from data_prep.sampling.grids import region_grid

MM_AN_INCH = 25.4
LONGEST_NAME = 50  # letters, of up to four bytes each
WINDOWS_DEVICE = re.compile(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)")


def claim_export_folder(folder: Path, manifest: Manifest, inputs: list[Path], ledgers: Path) -> OwnedFolder:
    """Its ledger lies among `ledgers`, so that the folder holds the samples and nothing else."""
    place = folder.resolve()
    scans = {source.file for source in manifest.sources}
    scans |= {channel.file for source in manifest.sources for channel in source.other_channels}
    if any(parent.resolve() == place for parent in {file.parent for file in scans}):
        raise InputError(f"{folder} holds the cohort's own scans, so nothing is exported there. Choose another folder.")
    files = OwnedFolder(folder, inputs=inputs, ledger=Ledger(ledgers / bytes_digest(bytes(place))[:32]))
    suffix = ".png" if manifest.kind == "image" else ".nii.gz"
    files.claim(name + suffix for name in file_names(manifest.samples["sample"].tolist()))
    return files


def export_samples(cohort: Cohort, files: OwnedFolder) -> None:
    """In place of an earlier export."""
    files.drop_half_written()
    with files.staging() as staging:
        _write_samples(cohort, staging)
        files.move_in(staging, replacing=files.written())


def _write_samples(cohort: Cohort, folder: Path) -> None:
    """<sample>.png, with channels side by side; or <sample>.nii.gz, with channels on the fourth axis."""
    names = file_names(cohort.samples["sample"].tolist())
    for row, (name, pixels) in enumerate(zip(names, cohort.pixels, strict=True)):
        if cohort.kind == "image":
            side_by_side = np.concatenate(np.split(pixels, len(pixels) // 3), axis=2)
            in_mm = cohort.preprocessing and cohort.preprocessing.spacing_unit == "mm"
            dpi = [MM_AN_INCH / edge for edge in cohort.spacing(row)[::-1]] if in_mm else None
            Image.fromarray(side_by_side.transpose(1, 2, 0)).save(folder / f"{name}.png", dpi=dpi)
        else:
            voxels = pixels[0] if len(pixels) == 1 else np.moveaxis(pixels, 0, -1)
            write_nifti(Volume(voxels.astype(np.float32), _affine(cohort, row)), folder / f"{name}.nii.gz")


def _affine(cohort: Cohort, row: int) -> np.ndarray:
    """It lays a region's crop over its box on the template, and any other sample over its own scan."""
    if not cohort.preprocessing or not (boxes := cohort.preprocessing.regions):
        return np.array(cohort.affines[row])
    box = boxes[cohort.samples["region"].iloc[row]].model_copy(update={"mirror": False})
    return region_grid(box, cohort.preprocessing.shape, cohort.preprocessing.spacing).affine


def file_names(ids: list[str]) -> list[str]:
    """The ids themselves where they are safe and distinct on any file system; else cleaned, with a hash."""
    names = [WINDOWS_DEVICE.sub(r"_\1", re.sub(r"^[-. ]|[^\w. -]", "_", own)[:LONGEST_NAME]) for own in ids]
    uses = Counter(own.casefold() for own in ids)
    return [
        name if name == own and uses[own.casefold()] == 1 else f"{name}~{bytes_digest(own.encode())[:10]}"
        for name, own in zip(names, ids, strict=True)
    ]
