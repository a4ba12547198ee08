"""The cache of prepared scans, keyed by content and settings."""

import io
import json
import os
import re
import threading
import time
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.cohort.prepared import COHORT_FILES
from data_prep.errors import InputError
from data_prep.files import IGNORE_ALL, make_folder, whole_file
from data_prep.hashing import bytes_digest, file_digest
from data_prep.readers.formats import files_of
from data_prep.sampling.samples import CropQuality, SampleFacts, ScanSamples

# Raise this with any change to the pixels that preparation gives.
PREPARATION_VERSION = 2
# A file this young could change again without a change of its timestamps.
SETTLED_SECONDS = 3
DAMAGE = (OSError, EOFError, ValueError, LookupError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error)
OUR_ENTRIES = re.compile(r"[0-9a-f]{2}|[0-9a-f]{64}\.json|prepared|\..*|" + "|".join(COHORT_FILES))
_MAKING = threading.Lock()
_PARSING = threading.Lock()  # NumPy reads a header with Python's parser, which in 3.11 two threads can break


def key_of(*parts: object) -> str:
    return bytes_digest(json.dumps([PREPARATION_VERSION, *parts]).encode())


def cache_part(cache: Path, name: str) -> Path:
    """A folder of the cache, made if need be. It holds patients' pixels, and often lies in a git repository."""
    folder = cache / name
    ignore = folder / ".gitignore"
    try:
        make_folder(folder, private=True, unversioned=True)
        if not (ignore.is_file() and ignore.read_bytes() == IGNORE_ALL):
            # An empty one is another run's, which is making the folder at this moment.
            foreign = os.path.lexists(ignore) and not (ignore.is_file() and ignore.read_bytes() in (b"", IGNORE_ALL))
            if foreign or not all(OUR_ENTRIES.fullmatch(entry.name) for entry in folder.iterdir()):
                raise InputError(f"The cache needs {folder}, which holds other files. Set `cache` under `data`.")
            with whole_file(ignore, private=True) as scratch:
                scratch.write_bytes(IGNORE_ALL)
    except OSError as error:
        raise InputError(f"The cache {cache} cannot be written ({error}). Set `cache` under `data`.") from error
    return folder


class Cache:
    """Its files are named by hashes, so none can be a user's. Any may be damaged or deleted at any time."""

    def __init__(self, folder: Path, manifest: Path) -> None:
        self.folder = folder
        self.remake: Callable[[str], ScanSamples] | None = None  # samples a key's scan again
        cache_part(folder, "scans")
        self._digests_file = cache_part(folder, "digests") / f"{key_of(str(manifest))}.json"
        self._known: dict[str, str] = {}
        self._used: dict[str, str] = {}
        with suppress(*DAMAGE):
            self._known = dict(json.loads(self._digests_file.read_bytes()))

    def digest(self, scan: Path) -> str:
        """A hash of a scan's bytes. They are read only if a file's size, inode or timestamps have changed."""
        try:
            stats = {file: file.stat() for file in files_of(scan)}
            stamp = key_of([(str(f), s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns) for f, s in stats.items()])
            settled = all(time.time() - stat.st_ctime > SETTLED_SECONDS for stat in stats.values())
            digest = self._known.get(stamp) or key_of(sorted(map(file_digest, stats)))
        except OSError as error:
            raise InputError(f"it cannot be opened ({error})") from error
        if settled:
            self._used[stamp] = digest
        return digest

    def remember_digests(self) -> None:
        if self._used != self._known:
            cache_part(self.folder, "digests")
            with suppress(FileNotFoundError), whole_file(self._digests_file) as scratch:
                scratch.write_text(json.dumps(self._used), encoding="utf-8")

    def path(self, key: str, suffix: str = ".npz") -> Path:
        return self.folder / "scans" / key[:2] / f"{key}{suffix}"

    def store(self, key: str, samples: ScanSamples) -> None:
        with _MAKING:
            cache_part(self.folder, "scans")
        with suppress(FileNotFoundError), whole_file(self.path(key)) as scratch:
            np.savez(scratch, **_arrays_of(samples))

    def facts(self, key: str) -> list[SampleFacts] | None:
        """None where the entry is absent or damaged."""
        try:
            return [_from_json(saved) for saved in json.loads(self._stored(key, "facts").tobytes())["parts"]]
        except DAMAGE:
            return None

    def pixels(self, key: str) -> np.ndarray:
        return self._array(key, "pixels")

    def packed_lesion_mask(self, key: str) -> np.ndarray:
        """Eight pixels to a byte, along the last axis."""
        return self._array(key, "lesion_mask")

    def thumbnail(self, key: str) -> np.ndarray:
        return self._array(key, "thumbnail")

    def _array(self, key: str, name: str) -> np.ndarray:
        try:
            return self._stored(key, name)
        except DAMAGE:
            if self.remake is None:
                raise
            return _arrays_of(self.remake(key))[name]

    def _stored(self, key: str, name: str) -> np.ndarray:
        with zipfile.ZipFile(self.path(key)) as entry:
            return array_in(entry, name)


def array_in(entry: zipfile.ZipFile, name: str) -> np.ndarray:
    content = entry.read(f"{name}.npy")  # whole, so that its checksum is tested
    with _PARSING:
        return np.load(io.BytesIO(content))


def _arrays_of(samples: ScanSamples) -> dict[str, Any]:
    arrays = {field.name: getattr(samples, field.name) for field in fields(samples)}
    facts = json.dumps({"parts": list(map(asdict, samples.facts))})
    arrays["facts"] = np.frombuffer(facts.encode(), np.uint8)
    if samples.lesion_mask is not None:
        arrays["lesion_mask"] = np.packbits(samples.lesion_mask, axis=-1)
    return {name: array for name, array in arrays.items() if array is not None}


def _from_json(saved: dict[str, Any]) -> SampleFacts:
    saved["quality"] = saved["quality"] and CropQuality(**saved["quality"])
    return SampleFacts(**saved)
