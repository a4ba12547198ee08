"""The arrays of the whole cohort that linear fits read: written a row at a time, and checked before use."""

import re
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from data_prep.files import SCRATCH_NAME, whole_file
from data_prep.hashing import file_digest

FEATURES_FOLDER = "features"
OUR_FILES = re.compile(r"([0-9a-f]{32}\.\w+)\.(npy|sha256)")


def is_sound(file: Path) -> bool:
    """Whether it is as a `RowWriter` left it. A changed number would go into every fit unseen."""
    try:
        return _checksum_file(file).read_bytes() == file_digest(file).encode()
    except OSError:
        return False


def drop_unused(run: Path, used: Collection[Path]) -> None:
    """Those of earlier versions of the study, and those that a kill left half written. Any other file is left alone."""
    stems = {file.stem for file in used}
    for file in (run / FEATURES_FOLDER).glob("*"):
        if SCRATCH_NAME.fullmatch(file.name) or (OUR_FILES.fullmatch(file.name) and file.stem not in stems):
            file.unlink(missing_ok=True)


class RowWriter:
    """Fills .npy files in any order, holding none in memory. They appear under their names with `finish`."""

    def __init__(self, files: Mapping[str, Path], rows: int, first: Mapping[str, np.ndarray]) -> None:
        """`first` is any row of each, by the same names."""
        self._files, self._form = files, _form_of(first)
        self._renaming = ExitStack()
        self._scratch: dict[str, tuple[Path, int]] = {}  # and where its first row begins
        for name, file in files.items():
            scratch = self._renaming.enter_context(whole_file(file, private=True))
            with scratch.open("wb") as opened:
                self._scratch[name] = scratch, _write_header(opened, rows, first[name])

    def takes(self, row: Mapping[str, np.ndarray]) -> bool:
        return _form_of(row) == self._form

    def write(self, places: Collection[int], row: Mapping[str, np.ndarray]) -> None:
        for name, (scratch, start) in self._scratch.items():
            with scratch.open("r+b") as file:
                for place in places:
                    file.seek(start + place * row[name].nbytes)
                    file.write(row[name].tobytes())

    def finish(self) -> None:
        self._renaming.close()
        for file in self._files.values():
            with whole_file(_checksum_file(file), private=True) as scratch:
                scratch.write_text(file_digest(file), encoding="ascii")

    def abandon(self) -> None:
        for scratch, _ in self._scratch.values():
            scratch.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            self._renaming.close()


def _write_header(file: BinaryIO, rows: int, row: np.ndarray) -> int:
    header = {"descr": row.dtype.str, "fortran_order": False, "shape": (rows, *row.shape)}
    np.lib.format.write_array_header_1_0(file, header)
    return file.tell()


def _form_of(row: Mapping[str, np.ndarray]) -> dict[str, object]:
    return {name: (array.dtype, array.shape) for name, array in row.items()}


def _checksum_file(file: Path) -> Path:
    return file.with_suffix(".sha256")
