"""The cache of prepared scans, keyed by content and settings."""

import json
import time
import zipfile
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import InputError
from data_prep.files import whole_file
from data_prep.hashing import bytes_digest, file_digest
from data_prep.readers.formats import files_of
from data_prep.sampling.samples import CropQuality, SampleFacts, ScanSamples

# Raise this with any change to the pixels that preparation gives.
PREPARATION_VERSION = 1
# A file this young could change again without a change of its timestamps.
SETTLED_SECONDS = 3


def key_of(*parts: object) -> str:
    return bytes_digest(json.dumps([PREPARATION_VERSION, *parts]).encode())


class Cache:
    def __init__(self, folder: Path, manifest: Path) -> None:
        self.folder = folder
        self._digests_file = folder / "digests" / f"{key_of(str(manifest))}.json"
        self._known: dict[str, str] = {}
        self._used: dict[str, str] = {}
        try:
            self._digests_file.parent.mkdir(parents=True, exist_ok=True)
            # It holds patients' pixels, and often lies beside a study file that is under version control.
            for part in ("digests", "scans"):
                (folder / part).mkdir(exist_ok=True)
                (folder / part / ".gitignore").write_text("*\n", encoding="utf-8")
        except OSError as error:
            raise InputError(f"The cache {folder} cannot be written ({error}). Set `cache` under `data`.") from error
        with suppress(OSError, ValueError):
            self._known = json.loads(self._digests_file.read_bytes())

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
            with whole_file(self._digests_file) as scratch:
                scratch.write_text(json.dumps(self._used), encoding="utf-8")

    def path(self, key: str, suffix: str = ".npz") -> Path:
        return self.folder / "scans" / key[:2] / f"{key}{suffix}"

    def store(self, key: str, samples: ScanSamples) -> None:
        facts = json.dumps({"parts": [_to_json(facts) for facts in samples.facts]})
        arrays: dict[str, Any] = {"facts": np.frombuffer(facts.encode(), np.uint8), "pixels": samples.pixels}
        if samples.lesion_mask is not None:
            arrays["mask"] = np.packbits(samples.lesion_mask, axis=-1)
        with whole_file(self.path(key)) as scratch:
            np.savez(scratch, **arrays)

    def facts(self, key: str) -> list[SampleFacts] | None:
        """None where the entry is absent or cut short."""
        try:
            return [_from_json(saved) for saved in json.loads(self._array(key, "facts").tobytes())["parts"]]
        except (OSError, EOFError, ValueError, zipfile.BadZipFile):
            return None

    def pixels(self, key: str) -> np.ndarray:
        return self._array(key, "pixels")

    def packed_lesion_mask(self, key: str) -> np.ndarray:
        """Eight pixels to a byte, along the last axis."""
        return self._array(key, "mask")

    def _array(self, key: str, name: str) -> np.ndarray:
        with self.path(key).open("rb") as file, np.load(file) as entry:
            return entry[name]


def _to_json(facts: SampleFacts) -> dict[str, Any]:
    saved: dict[str, Any] = asdict(facts.quality) if facts.quality else {}
    if facts.lesions is not None:
        saved["lesions"] = facts.lesions
    return saved | {"pixel_hash": facts.pixel_hash, "scan_hash": facts.scan_hash, "signature": facts.signature}


def _from_json(saved: dict[str, Any]) -> SampleFacts:
    quality = CropQuality(saved["match"], saved["coverage"], saved["doubt"]) if "match" in saved else None
    return SampleFacts(saved["pixel_hash"], saved["scan_hash"], saved["signature"], saved.get("lesions"), quality)
