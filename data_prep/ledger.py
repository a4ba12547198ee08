"""The record of which files in a folder nestfold wrote, and with what content."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from data_prep.files import whole_file
from data_prep.hashing import bytes_digest


class Ledger:
    """An entry is a file of its own, so that two commands can write in one folder with no lock."""

    def __init__(self, folder: Path | None) -> None:
        """With no folder, the record lasts as long as this object."""
        self._folder = folder
        self._unsaved: dict[str, list[str]] = {}

    def digests(self, name: str) -> list[str]:
        if self._folder is None:
            return self._unsaved.get(name, [])
        entry = _read(_entry_file(self._folder, name))
        return entry[1] if entry else []

    def names(self) -> Iterator[str]:
        if self._folder is None:
            return iter(list(self._unsaved))
        return (entry[0] for file in sorted(self._folder.glob("[!.]*")) if (entry := _read(file)))

    def enter(self, name: str, digests: Sequence[str], *, durable: bool = False) -> None:
        if self._folder is None:
            self._unsaved[name] = list(digests)
        elif self.digests(name) != digests:
            with whole_file(_entry_file(self._folder, name), durable=durable) as file:
                file.write_text(json.dumps([name, digests]), encoding="utf-8")

    def strike(self, name: str) -> None:
        if self._folder is None:
            self._unsaved.pop(name, None)
        else:
            _entry_file(self._folder, name).unlink(missing_ok=True)


def _entry_file(folder: Path, name: str) -> Path:
    return folder / bytes_digest(json.dumps(name).encode())[:32]


def _read(file: Path) -> tuple[str, list[str]] | None:
    try:
        name, digests = json.loads(file.read_bytes())
        return str(name), list(digests)
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return None
