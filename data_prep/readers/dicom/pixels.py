"""A file's pixels, a frame at a time, as stored and in real units."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from data_prep.errors import InputError
from data_prep.readers.dicom.files import PIXEL_KEYWORDS, frame_count
from data_prep.readers.dicom.frames import Frame

if TYPE_CHECKING:
    from pydicom import Dataset


def stored_frames(file: Path, dataset: "Dataset") -> Iterator[np.ndarray]:
    """Colours come as RGB. The dataset is left without its pixels."""
    from pydicom import uid
    from pydicom.pixels import iter_pixels

    # The oldest files do not name their encoding, and pydicom has worked it out.
    implicit, little_endian = dataset.original_encoding
    explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
    syntax = dataset.file_meta.get("TransferSyntaxUID") or (uid.ImplicitVRLittleEndian if implicit else explicit)
    options: dict[str, Any] = {"transfer_syntax_uid": syntax}
    if syntax not in uid.UncompressedTransferSyntaxes:
        from data_prep.readers.dicom.codecs import PLUGIN, SYNTAXES

        if syntax not in SYNTAXES:
            raise InputError(f"{file.name} is compressed as {syntax.name!r}, which is not read; export it uncompressed")
        options["decoding_plugin"] = PLUGIN
    count, found = frame_count(dataset), 0
    dataset.file_meta.TransferSyntaxUID = syntax
    try:
        # From a path pydicom reads a frame at a time, but it parses the header again, and cannot inflate.
        for values in iter_pixels(dataset if count == 1 or syntax.is_deflated else file, **options):
            found += 1
            if found <= count:
                yield values
    except (ValueError, RuntimeError, EOFError) as error:
        cause = str(error).strip().splitlines()[-1].strip().removeprefix("nestfold: ")
        raise InputError(f"the pixels of {file.name} cannot be read, and may be truncated ({cause})") from error
    for keyword in filter(dataset.__contains__, PIXEL_KEYWORDS):
        dataset.add_new(keyword, "OB", None)
    if found != count:
        raise InputError(f"{file.name} claims {count} frames, but holds {found}; it may be truncated")


def real_values(stored: np.ndarray, frame: Frame) -> np.ndarray:
    if frame.dataset.get("ModalityLUTSequence"):
        return np.interp(stored, *lookup_table(frame.dataset.ModalityLUTSequence[0], frame.dataset))
    slope, intercept = frame.scaling
    if (slope, intercept) == (1, 0):
        return stored
    values = stored * np.float64(slope)
    values += intercept
    return values


def lookup_table(item: "Dataset", dataset: "Dataset") -> tuple[np.ndarray, np.ndarray]:
    """Its inputs and outputs."""
    count, first, _ = item.LUTDescriptor
    count, outputs = count or 2**16, item.LUTData
    if isinstance(outputs, bytes):
        words = "<u2" if dataset.original_encoding[1] else ">u2"
        outputs = np.frombuffer(outputs, words if len(outputs) >= 2 * count else np.uint8)
    return first + np.arange(count), np.asarray(outputs[:count], float)


def stored_range(dataset: "Dataset") -> tuple[int, int]:
    levels = 2**dataset.BitsStored
    return (-levels // 2, levels // 2 - 1) if dataset.PixelRepresentation else (0, levels - 1)
