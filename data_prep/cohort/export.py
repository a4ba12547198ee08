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
from data_prep.sampling.crops import box_grid

LONGEST_NAME = 50  # letters, of up to four bytes each
WINDOWS_DEVICE = re.compile(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)")


def claim_export_folder(folder: Path, manifest: Manifest, inputs: list[Path], ledgers: Path) -> OwnedFolder:
    """Its ledger lies among `ledgers`, so that the folder holds the samples and nothing else."""
    place = folder.resolve()
    if any(parent.resolve() == place for parent in {source.file.parent for source in manifest.sources}):
        raise InputError(f"{folder} holds the cohort's own scans, so nothing is exported there. Choose another folder.")
    files = OwnedFolder(folder, inputs=inputs, ledger=Ledger(ledgers / bytes_digest(bytes(place))[:32]))
    suffix = ".png" if manifest.kind == "image" else ".nii.gz"
    files.claim(name + suffix for name in file_names(manifest.samples["sample"].tolist()))
    return files


def export_samples(cohort: Cohort, files: OwnedFolder) -> None:
    """In place of an earlier export."""
    with files.staging() as staging:
        _write_samples(cohort, staging)
        files.move_in(staging, replacing=files.written())


def _write_samples(cohort: Cohort, folder: Path) -> None:
    """<sample>.png, or <sample>.nii.gz. A region's crop lies over its box on the template."""
    boxes = cohort.preprocessing.regions if cohort.preprocessing else None
    for row, (name, pixels) in enumerate(
        zip(file_names(cohort.samples["sample"].tolist()), cohort.pixels, strict=True)
    ):
        if cohort.kind == "image":
            Image.fromarray(pixels.transpose(1, 2, 0)).save(folder / f"{name}.png")
            continue
        affine = np.eye(4)
        if boxes:
            box = boxes[cohort.samples["region"].iloc[row]]
            affine = box_grid(np.array(box.min), np.array(box.max), pixels.shape[-1])
        write_nifti(Volume(pixels[0].astype(np.float32), affine), folder / f"{name}.nii.gz")


def file_names(ids: list[str]) -> list[str]:
    """The ids themselves where they are safe and distinct on any file system; else cleaned, with a hash."""
    names = [WINDOWS_DEVICE.sub(r"_\1", re.sub(r"^[-. ]|[^\w. -]", "_", own)[:LONGEST_NAME]) for own in ids]
    uses = Counter(own.casefold() for own in ids)
    return [
        name if name == own and uses[own.casefold()] == 1 else f"{name}~{bytes_digest(own.encode())[:10]}"
        for name, own in zip(names, ids, strict=True)
    ]
