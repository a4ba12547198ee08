"""Putting a report's files in place: none stale, none of the user's lost, and no work when nothing has changed."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from data_prep.errors import InputError
from data_prep.hashing import bytes_digest, file_digest
from data_prep.owned_folder import OwnedFolder, visible_files
from orchestrator.hashing import digest
from orchestrator.storage.run_folder import STATE_FILE

CODE_SUFFIXES = (".py", ".j2", ".css")
INDEX = "nestfold-report.json"  # in plain sight, as a copy of a folder often leaves hidden files behind
FORMAT_1_INDEX = f".{INDEX}"
PAGE = "report.html"
FOLDERS = ("tables", "figures")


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

    def __init__(self, folder: Path, *, inputs: Iterable[Path] = (), private: bool = False) -> None:
        self.folder = folder
        self._files = OwnedFolder(folder, inputs=inputs, private=private, remade=[INDEX])
        self._index_name = next((name for name in (INDEX, FORMAT_1_INDEX) if (folder / name).exists()), INDEX)
        try:
            self._index = json.loads((folder / self._index_name).read_text(encoding="utf-8"))
            self._hashes: dict[str, list[str]] = dict(self._index["files"])  # each name's possible hashes
        except (OSError, ValueError, KeyError, TypeError):
            self._index, self._hashes = {}, {}

    @classmethod
    def outside_a_run(cls, folder: Path, inputs: Iterable[Path] = ()) -> "Output":
        """Claimed."""
        if (folder / STATE_FILE).exists():
            raise InputError(f"{folder} is a run folder, and its own results would be replaced. Choose another --out.")
        output = cls(folder, inputs=inputs)
        output.claim()
        return output

    @property
    def names(self) -> list[str]:
        """The files of the report that is there, with its index."""
        return [*self._hashes, self._index_name] if self._hashes else []

    def saved(self, expected: str | None, *, edits_allowed: bool = False) -> Report | None:
        """The report that is there, if it is whole and has this fingerprint. With None, any will do."""
        if "tables" not in self._index or not self._hashes or expected not in (None, self._index["fingerprint"]):
            return None
        for name, hashes in self._hashes.items():
            if not (file := self.folder / name).is_file() or not (edits_allowed or file_digest(file) in hashes):
                return None
        tables = {
            name: pd.DataFrame(saved["data"], columns=saved["columns"], dtype=object).astype(saved["types"])
            for name, saved in self._index["tables"].items()
        }
        return self._report(self._hashes, tables, self._index["headline"])

    def is_revised_by(self, files: Mapping[str, bytes]) -> bool:
        """Whether another release wrote the report that is there, and these files would change or drop its tables."""
        tables = [name for name in self._hashes if name.endswith(".csv")]
        changed = any(name not in files or bytes_digest(files[name]) not in self._hashes[name] for name in tables)
        return changed and "tables" in self._index and self._index.get("code") != fingerprint([])

    def claim(self, *, alone: bool = False) -> None:
        """Refuse before any work. With `alone`, a first report shares its folders with no other file.

        That is for work that takes long, as the figures' names are known only at its end.
        """
        self._adopt()
        names = [PAGE, INDEX, *self._hashes, *(f"{folder}/file" for folder in FOLDERS)]
        if strangers := {f"tables/{name}" for name in visible_files(self.folder / "tables")} - set(self._hashes):
            from orchestrator.report.tables.registry import PRESENTERS  # here, as it is slow to import

            names += sorted(name for name in strangers if Path(name).stem in (*PRESENTERS, "results"))
        self._files.claim(names, folders=FOLDERS if alone and not self._index else ())

    def write(
        self, files: Mapping[str, bytes], tables: dict[str, pd.DataFrame], headline: str, mark: str | None
    ) -> Report:
        self._adopt()
        self._files.claim_for(files)
        hashes = {name: [bytes_digest(content)] for name, content in files.items()}
        stale = [name for name in self._hashes if name not in files]
        # Listed before they are written, so that a report cut short is cleaned up by the next one.
        both = {name: self._hashes.get(name, []) + hashes.get(name, []) for name in {*self._hashes, *hashes}}
        self._write_index({"files": both})
        for name in stale:
            self._files.remove(name)
        for name, content in files.items():
            self._files.write(name, content)
        saved = {
            name: table.to_dict("split", index=False) | {"types": table.dtypes.astype(str).to_dict()}
            for name, table in tables.items()
        }
        self._write_index(
            {"files": hashes, "fingerprint": mark, "code": fingerprint([]), "headline": headline, "tables": saved}
        )
        return self._report(files, tables, headline)

    def clear(self) -> None:
        if self._hashes:
            self.write({}, {}, "", None)

    def _adopt(self) -> None:
        """Format 1 had no ledger, and a copy may have lost it."""
        for name, hashes in self._hashes.items():
            self._files.adopt(name, hashes)
        if self._index:
            self._files.adopt(self._index_name)

    def _write_index(self, index: dict[str, Any]) -> None:
        self._files.write(INDEX, json.dumps(index).encode())
        self._files.remove(FORMAT_1_INDEX)
        self._index_name, self._index, self._hashes = INDEX, index, index["files"]

    def _report(self, names: Iterable[str], tables: dict[str, pd.DataFrame], headline: str) -> Report:
        figures = {Path(name).stem: self.folder / name for name in names if PurePosixPath(name).match("figures/*.svg")}
        return Report(tables, figures, headline, self.folder / PAGE)
