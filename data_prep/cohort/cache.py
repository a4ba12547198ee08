"""The cache of prepared scans, keyed by content and settings."""

import hashlib
import json
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import InputError
from data_prep.files import whole_file
from data_prep.formats import files_of

# Raise this with any change to the pixels that preparation gives.
PREPARATION_VERSION = 1
# A file this young could change again without a change of its timestamps.
SETTLED_SECONDS = 3


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps([PREPARATION_VERSION, *parts]).encode()).hexdigest()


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
            digest = self._known.get(stamp) or key_of(sorted(map(_file_digest, stats)))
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

    def store(self, key: str, facts: dict[str, Any], arrays: dict[str, Any]) -> None:
        with whole_file(self.path(key)) as scratch:
            np.savez(scratch, facts=np.frombuffer(json.dumps(facts).encode(), np.uint8), **arrays)

    def facts(self, key: str) -> dict[str, Any] | None:
        """None where the entry is absent or cut short."""
        try:
            return json.loads(self.array(key, "facts").tobytes())
        except (OSError, EOFError, ValueError, zipfile.BadZipFile):
            return None

    def array(self, key: str, name: str) -> np.ndarray:
        with self.path(key).open("rb") as file, np.load(file) as entry:
            return entry[name]


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
