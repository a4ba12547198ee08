"""A run folder's lock, its own files, and how far its run has come. Light on imports, for `status`."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from filelock import FileLock, Timeout

from data_prep.errors import InputError
from data_prep.files import make_folder, whole_file
from data_prep.owned_folder import WORKING_FOLDER, OwnedFolder, visible_files
from orchestrator.progress import MethodProgress, Progress
from orchestrator.storage import tables
from orchestrator.storage.versioned_json import DamagedFile, read_versioned

FORMAT_VERSION = 2
STATE_FILE = "run.json"
HISTORY = "history"
TABLE_FILES = tuple(tables.table_file(Path(), name).name for name in tables.COLUMNS)
AUDIT_FILES = ("audit.csv", "review.html")
RECORDS = (STATE_FILE, *TABLE_FILES, *AUDIT_FILES)
COPIES = ("recipes", "inputs")
FOLDERS = ("fits", "snapshots", HISTORY, *COPIES)
LOCK_FILE = f"{WORKING_FOLDER}/lock"
BEGINNINGS = {
    ".csv": (b"sample,", b"method,", b"finding,"),
    ".json": (b"{",),
    ".npy": (b"\x93NUMPY",),
    ".gz": (b"\x1f\x8b",),
    ".html": (b"<",),
}


@dataclass(frozen=True)
class FitCounts:
    """The part of run.json that says how far a run got. `RunState` is the whole of it."""

    complete: bool
    fits_done: int
    fits_planned: int
    fits_failed: int


class RunFolder:
    def __init__(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        self.path = path.resolve()
        self.files = OwnedFolder(self.path, inputs=inputs, remade=(STATE_FILE, *TABLE_FILES, *COPIES))
        self.prepared = self.path / "prepared"
        self._state_file = self.path / STATE_FILE
        self._lock_file = self.path / LOCK_FILE
        self._progress_file = self.path / WORKING_FOLDER / "progress.json"

    def counts(self) -> FitCounts:
        _, state = read_versioned(self._state_file, "run folder", FORMAT_VERSION)
        try:
            return FitCounts(**{field.name: state[field.name] for field in fields(FitCounts)})
        except KeyError:
            raise DamagedFile(self._state_file) from None

    def write_progress(self, progress: Progress) -> None:
        # It is only for watching, so a full disk is left for a fit's record to report.
        with suppress(OSError), whole_file(self._progress_file) as file:
            file.write_text(json.dumps(asdict(progress)), encoding="utf-8")

    def progress(self) -> Progress:
        try:
            saved = json.loads(self._progress_file.read_text(encoding="utf-8"))
        except FileNotFoundError:
            return Progress()
        return Progress(**{**saved, "methods": [MethodProgress(**method) for method in saved["methods"]]})

    @property
    def has_state(self) -> bool:
        return self._state_file.exists()

    @property
    def is_earlier_version(self) -> bool:
        return self.path.parent.name == HISTORY and (self.path.parents[1] / STATE_FILE).exists()

    def claim(self, names: Iterable[str] = RECORDS) -> None:
        """Refuse a folder in which a run would replace, or mix with, anything that is not nestfold's."""
        if self.is_earlier_version:
            raise InputError(
                f"{self.path} is an earlier version of a study, and stays as it is. To work on it again, give its "
                f"study.yaml to `nestfold run` with --out {self.path.parents[1]}, which has its fits."
            )
        self.files.lock_file(LOCK_FILE)
        self.adopt()
        self.files.claim(names, folders=() if self.files.has_written(STATE_FILE) else FOLDERS)

    def adopt(self) -> None:
        """Give a ledger to a run folder that has none, as those of format 1 have not."""
        if self.files.has_written(STATE_FILE) or not self.has_state:
            return
        self.counts()
        version, _ = read_versioned(self._state_file, "run folder", FORMAT_VERSION)
        prepared = OwnedFolder(self.prepared)
        for name in visible_files(self.prepared):
            _adopt(prepared, name)
        copies = [f"{folder}/{name}" for folder in COPIES for name in visible_files(self.path / folder)]
        for name in (*copies, *TABLE_FILES, *(AUDIT_FILES if version > 1 else ()), STATE_FILE):
            _adopt(self.files, name)

    def clear_tables(self) -> None:
        """The predictions go first, since a folder that has them is taken to hold results."""
        for name in sorted((*TABLE_FILES, *AUDIT_FILES), key=lambda name: name != "predictions.csv"):
            self.files.remove(name)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder ours. The system frees the lock when its holder dies, however that happens."""
        self.claim([STATE_FILE, *TABLE_FILES])  # notes in the audit's files stop only a command that writes those
        make_folder(self.path, private=True, unversioned=True)
        make_folder(self._lock_file.parent, private=True)
        try:
            held = FileLock(self._lock_file).acquire(timeout=1)  # long enough for a `status` to let go
        except Timeout:
            raise InputError(f"Another nestfold is already running in {self.path}. Wait for it, or stop it.") from None
        with held:
            self._progress_file.unlink(missing_ok=True)
            try:
                yield
            finally:
                self._progress_file.unlink(missing_ok=True)

    @property
    def running(self) -> bool:
        if not self._lock_file.parent.exists():
            return False
        try:
            with FileLock(self.files.lock_file(LOCK_FILE), timeout=0):
                return False
        except OSError as error:  # a folder that we may only read has no run of ours
            return isinstance(error, Timeout)


def _adopt(files: OwnedFolder, name: str) -> None:
    """One that does not begin as nestfold's files do is entered as changed, so it is never deleted."""
    if (file := files.root / name).is_file():
        with file.open("rb") as content:
            ours = content.read(16).startswith(BEGINNINGS.get(file.suffix, b""))
        files.adopt(name, None if ours else ["unknown"])
