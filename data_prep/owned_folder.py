"""The one way to write into a folder that a user names: only what nestfold wrote there is replaced or deleted."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from data_prep.errors import InputError, listing
from data_prep.files import SCRATCH_NAME, make_folder, scratch_name, whole_file
from data_prep.hashing import bytes_digest, file_digest
from data_prep.ledger import Ledger

WORKING_FOLDER = ".nestfold"
LOCK_CONTENT = re.compile(rb"(\d+\n(\S+\n){0,3})?")  # where flock is missing, its holder's process id and host


class Obstructed(InputError):
    """Files that are not nestfold's lie in the way."""


class OwnedFolder:
    """A file is nestfold's while it holds the very bytes that the ledger records for its name, and is no input.

    Names are paths within the folder, with forward slashes. Call `claim` before the work; each write checks again.
    """

    def __init__(
        self,
        root: Path,
        *,
        inputs: Iterable[Path] = (),
        private: bool = True,
        ledger: Ledger | None = None,
        remade: Collection[str] = (),
    ) -> None:
        """Only its owner may read what is written in a `private` folder, as it shows or names patients.

        `remade` are files, or folders of them, that no person edits. One that has changed is renamed, not refused.
        """
        self.root, self._private, self._remade, self._input_paths = root, private, remade, inputs
        self._ledger = ledger or Ledger(root / WORKING_FOLDER / "written")

    @classmethod
    def for_new_files(cls, root: Path) -> "OwnedFolder":
        """For what is the user's as soon as it is written, such as a study file or a model. It leaves no ledger."""
        return cls(root, private=False, ledger=Ledger(None))

    def claim(self, names: Iterable[str] = (), *, folders: Iterable[str] = ()) -> None:
        """Refuse, writing nothing, unless each name is free or nestfold's, and so is every file in `folders`."""
        if blocker := next((one for one in (self.root, *self.root.parents) if _is_no_folder(one)), None):
            raise InputError(f"{blocker} is a file, where a folder is needed. Choose another place to write.")
        resolved = self.root.resolve()
        if series := next((one for one in (resolved, *resolved.parents) if self._is_input(one)), None):
            raise InputError(f"{series} is one of the scans, so nothing is written into it. Choose another folder.")
        wanted = [f"{WORKING_FOLDER}/written/entry", *names]
        for folder in folders:
            wanted += [f"{folder}/file", *(f"{folder}/{name}" for name in visible_files(self.root / folder))]
        if obstacles := list(dict.fromkeys(filter(None, map(self._obstacle, wanted)))):
            raise Obstructed(
                f"This would overwrite, or mix with, files in {self.root} that nestfold did not write, or that have "
                f"been edited since. Move or rename them, or choose another folder:\n{listing(obstacles)}"
            )

    def owns(self, name: str) -> bool:
        return self._is_replaceable(name) and file_digest(self.root / name) in self._ledger.digests(name)

    def has_written(self, name: str) -> bool:
        return bool(self._ledger.digests(name))

    def written(self) -> list[str]:
        """The names in the ledger, whatever has become of their files."""
        return list(self._ledger.names())

    def adopt(self, name: str, digests: Iterable[str] | None = None) -> None:
        """Enter a file that a release without the ledger wrote, by the digests that it kept or else as it is now."""
        if not self._ledger.digests(name) and _is_inside(name) and (self.root / name).is_file():
            self._ledger.enter(name, list(digests or [file_digest(self.root / name)]))

    @contextmanager
    def file(self, name: str, *, durable: bool = False, private: bool | None = None) -> Iterator[Path]:
        """Yield a scratch path that becomes the file when the block ends."""
        self._make_parents(name)
        private = self._private if private is None else private
        with whole_file(self.root / name, durable=durable, private=private) as scratch:
            yield scratch
            self._make_way(name, file_digest(scratch), durable)

    def write(self, name: str, content: bytes, *, durable: bool = False, private: bool | None = None) -> None:
        with self.file(name, durable=durable, private=private) as scratch:
            scratch.write_bytes(content)

    def claim_for(self, files: Mapping[str, bytes]) -> None:
        """As `claim`, but a file that holds these very bytes already is no obstacle."""
        self.claim(name for name, content in files.items() if not self._holds(name, bytes_digest(content)))

    def remove(self, name: str) -> None:
        """Anything that is not nestfold's stays."""
        if self.owns(name):
            (self.root / name).unlink()
        elif self._has_changed_record(name):
            self._set_aside(name)
        if not os.path.lexists(self.root / name):
            self._ledger.strike(name)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A scratch folder for code that writes files by itself. `move_in` puts them in place."""
        make_folder(self.root, private=self._private)
        make_folder(folder := self.root / scratch_name(), private=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def move_in(self, source: Path, *, replacing: Iterable[str] = (), last: str = "") -> None:
        """Move a folder's files here, or refuse them all. `last` leaves first and arrives last, to mark a whole set."""
        names = sorted(visible_files(source), key=lambda name: name == last)
        self.claim(names)
        for name in sorted(replacing, key=lambda name: name != last):
            self.remove(name)
        for name in names:
            self._make_parents(name)
            if self._private:
                (source / name).chmod(0o600)
            self._make_way(name, file_digest(source / name), durable=False)
            shutil.move(source / name, self.root / name)

    def lock_file(self, name: str) -> Path:
        """Taking a lock may empty or delete its file, so it must be a lock already."""
        file = self.root / name
        try:
            with file.open("rb") as lock:
                is_lock = bool(LOCK_CONTENT.fullmatch(lock.read(1000)))
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
            is_lock = not isinstance(error, IsADirectoryError)
        if file.is_symlink() or not is_lock:
            raise InputError(f"{file} is not nestfold's lock file. Move it, or choose another folder.")
        return file

    def drop_half_written(self) -> None:
        """What a killed command left. Only for the holder of the folder's lock."""
        for entry in self.root.glob(".partial-*"):
            if SCRATCH_NAME.fullmatch(entry.name):
                shutil.rmtree(entry, ignore_errors=True) if entry.is_dir() else entry.unlink(missing_ok=True)

    def _make_parents(self, name: str) -> None:
        for parent in reversed(PurePosixPath(name).parents):
            if _is_no_folder(self.root / parent):
                self.claim([name])
            make_folder(self.root / parent, private=self._private)

    def _make_way(self, name: str, digest: str, durable: bool) -> None:
        """The ledger holds the old content and the new before the swap, so a kill leaves nestfold's file either way."""
        file, known = self.root / name, self._ledger.digests(name)
        present = [file_digest(file)] if self._is_replaceable(name) else []
        if present == [digest] and digest in known:
            return
        if not (present and present[0] in [*known, digest]):
            self.claim([name])
            if present:
                self._set_aside(name)
            present = []
        self._ledger.enter(name, list(dict.fromkeys([*present, digest])), durable=durable)

    def _set_aside(self, name: str) -> None:
        file = self.root / name
        file.replace(file.with_name(f"{file.stem}.changed-{file_digest(file)[:12]}{file.suffix}"))

    def _obstacle(self, name: str) -> str | None:
        if not _is_inside(name):
            return f"{name} lies outside the folder"
        for parent in PurePosixPath(name).parents[:-1]:
            if _is_no_folder(self.root / parent):
                return f"{parent} is a file, where a folder is needed"
        if not os.path.lexists(self.root / name) or self.owns(name) or self._has_changed_record(name):
            return None
        return f"{name}, which is an input" if self._is_input(self.root / name) else name

    def _holds(self, name: str, digest: str) -> bool:
        return self._is_replaceable(name) and file_digest(self.root / name) == digest

    def _has_changed_record(self, name: str) -> bool:
        return name.partition("/")[0] in self._remade and self._is_replaceable(name) and self.has_written(name)

    def _is_replaceable(self, name: str) -> bool:
        file = self.root / name
        return _is_inside(name) and file.is_file() and not file.is_symlink() and not self._is_input(file)

    def _is_input(self, path: Path) -> bool:
        return (identity := _identity(path)) is not None and identity in self._inputs

    @cached_property
    def _inputs(self) -> set[tuple[int, int] | None]:
        return set(map(_identity, self._input_paths))


def visible_files(folder: Path) -> list[str]:
    """Everything but folders and hidden entries, at any depth, by its path within `folder`."""
    names = []
    for entry in sorted(folder.iterdir()) if folder.is_dir() else []:
        if not entry.name.startswith("."):
            nested = entry.is_dir() and not entry.is_symlink()
            names += [f"{entry.name}/{name}" for name in visible_files(entry)] if nested else [entry.name]
    return names


def _identity(path: Path) -> tuple[int, int] | None:
    """The same through any symbolic or hard link."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _is_no_folder(path: Path) -> bool:
    return os.path.lexists(path) and not path.is_dir()


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts
