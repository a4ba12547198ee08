"""Putting a report's files in place: none stale, none of the user's lost, and no work when nothing has changed."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from data_prep.errors import InputError, listing
from data_prep.files import whole_file
from data_prep.hashing import bytes_digest, file_digest
from orchestrator.hashing import digest

CODE_SUFFIXES = (".py", ".j2", ".css")
INDEX = ".nestfold-report.json"
PAGE = "report.html"


@dataclass(frozen=True)
class Report:
    tables: dict[str, pd.DataFrame]
    figures: dict[str, Path]
    headline: str
    html: Path


def deciding_code() -> list[Path]:
    """Whole packages, so that no module or template can move out of sight."""
    packages = [Path(__file__).parents[2] / name for name in ("orchestrator", "trainables", "data_prep")]
    return sorted(file for package in packages for file in package.rglob("*") if file.suffix in CODE_SUFFIXES)


def fingerprint(inputs: Iterable[Path], *options: Any) -> str:
    """Changes with the inputs' content, the options or the code that turns them into a report."""
    return digest([file_digest(file) if file.is_file() else None for file in (*inputs, *deciding_code())], options)


class Output:
    """A folder with an index of the files that the last report wrote there."""

    def __init__(self, folder: Path) -> None:
        if folder.is_file():
            raise InputError(f"{folder} is a file, and --out needs a folder.")
        self.folder = folder
        try:
            self._index = json.loads((folder / INDEX).read_text(encoding="utf-8"))
            self._files: dict[str, list[str]] = dict(self._index["files"])  # each name's possible hashes
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            self._index, self._files = {}, {}

    def saved(self, expected: str) -> Report | None:
        if self._index.get("fingerprint") != expected or not all(map(self._is_ours, self._files)):
            return None
        tables = {
            name: pd.DataFrame(saved["data"], columns=saved["columns"], dtype=object).astype(saved["types"])
            for name, saved in self._index["tables"].items()
        }
        return self._report(self._files, tables, self._index["headline"])

    def refuse_to_overwrite(self, names: Iterable[str]) -> None:
        blocked = [name for name in names if (self.folder / name).exists() and not self._is_ours(name)]
        blocked += [name for name in ("tables", "figures") if (self.folder / name).is_file()]
        if blocked:
            raise InputError(
                f"The report would overwrite files in {self.folder} that nestfold did not write, or that have been "
                f"edited since. Move them, or choose another --out:\n{listing(blocked)}"
            )

    def write(
        self, files: Mapping[str, bytes], tables: dict[str, pd.DataFrame], headline: str, mark: str | None
    ) -> Report:
        hashes = {name: [bytes_digest(content)] for name, content in files.items()}
        stale = [name for name in self._files if name not in files and self._is_ours(name)]
        # Listed before they are written, so that a report cut short is cleaned up by the next one.
        both = {name: self._files.get(name, []) + hashes.get(name, []) for name in {*self._files, *hashes}}
        self._write_index({"files": both})
        for name in stale:
            (self.folder / name).unlink(missing_ok=True)
        for name, content in files.items():
            with whole_file(self.folder / name) as file:
                file.write_bytes(content)
        saved = {
            name: table.to_dict("split", index=False) | {"types": table.dtypes.astype(str).to_dict()}
            for name, table in tables.items()
        }
        self._write_index({"files": hashes, "fingerprint": mark, "headline": headline, "tables": saved})
        return self._report(files, tables, headline)

    def clear(self) -> None:
        self.write({}, {}, "", None)

    def _is_ours(self, name: str) -> bool:
        file = self.folder / name
        inside = not Path(name).is_absolute() and ".." not in Path(name).parts
        return inside and file.is_file() and file_digest(file) in self._files.get(name, [])

    def _write_index(self, index: dict[str, Any]) -> None:
        with whole_file(self.folder / INDEX) as file:
            file.write_text(json.dumps(index), encoding="utf-8")

    def _report(self, names: Iterable[str], tables: dict[str, pd.DataFrame], headline: str) -> Report:
        figures = {Path(name).stem: self.folder / name for name in names if name.startswith("figures/")}
        return Report(tables, figures, headline, self.folder / PAGE)
