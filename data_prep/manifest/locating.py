"""The file that a manifest's cell names."""

import os
import unicodedata
from functools import lru_cache
from pathlib import Path

from data_prep.manifest.naming import legible


def locate(written: str, folder: Path) -> Path:
    """Links are not followed, since ids come from names."""
    path = Path(os.path.normpath(folder / os.path.expanduser(written.replace("\\", "/"))))  # noqa: PTH111
    return path if written.isascii() else _as_stored(path)


def _as_stored(path: Path) -> Path:
    """An accent may be stored apart from its letter, as macOS does, or in Latin-1, as old archives do."""
    if os.path.lexists(path) or path == path.parent:
        return path
    parent = _as_stored(path.parent)
    try:
        return parent / _names(parent, parent.stat().st_mtime_ns).get(_composed(path.name), path.name)
    except (OSError, ValueError):
        return path


@lru_cache(maxsize=1024)
def _names(folder: Path, _changed: int) -> dict[str, str]:
    return {_composed(entry.name): entry.name for entry in sorted(folder.iterdir())}


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", legible(name))
