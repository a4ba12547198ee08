"""A scan, or a folder of scans, that is given in place of a manifest."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from data_prep.errors import InputError
from data_prep.manifest.discover import scans_in
from data_prep.manifest.table import write_table
from data_prep.readers.formats import KNOWN_SUFFIXES, is_dicom, suffix_of


@contextmanager
def as_manifest(source: Path, *, skipping: list[Path]) -> Iterator[Path]:
    """A manifest as it is; else one that lists the scans, but for those in the folders `skipping`."""
    if not (source.is_dir() or suffix_of(source) or is_dicom(source)):
        yield source
        return
    if not source.exists():
        raise InputError(f"There is no file {source}.")
    skipped = {folder.resolve() for folder in skipping}
    found = scans_in(source) if source.is_dir() else [source]
    scans = [scan.absolute() for scan in found if skipped.isdisjoint(scan.parent.resolve().joinpath(scan.name).parents)]
    if not scans:
        raise InputError(f"{source} holds no DICOM series, and no file that ends in {', '.join(KNOWN_SUFFIXES)}.")
    with tempfile.TemporaryDirectory() as scratch:
        write_table(manifest := Path(scratch, "scans.csv"), [{"path": str(scan)} for scan in scans])
        try:
            yield manifest
        except InputError as error:
            raise InputError(str(error).replace(str(manifest), str(source))) from error
