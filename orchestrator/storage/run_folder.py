"""A run folder's state and its lock. Light on imports, for `status`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from data_prep.errors import InputError
from data_prep.files import whole_file
from orchestrator.progress import MethodProgress, Progress, duration

FORMAT_VERSION = 1
OUR_NAMES = ("prepared", "fits", "snapshots", "recipes", "tables", "figures", "report.html", "run.json")
OUR_TABLES = ("folds", "predictions", "inner_predictions", "search", "fits", "outer_fits", "curves")


def read_versioned(file: Path, what: str, newest: int) -> dict[str, Any]:
    if not file.is_file():
        raise InputError(f"{file.parent} is not a {what}: it has no {file.name}.")
    try:
        content: dict[str, Any] = json.loads(file.read_text(encoding="utf-8"))
        version = int(content["format_version"])
    except (ValueError, KeyError, TypeError):
        raise DamagedState(f"{file} is damaged, or is not nestfold's.") from None
    if version > newest:
        raise InputError(f"{file} has format version {version}; this nestfold reads up to {newest}. Upgrade it.")
    return content


class DamagedState(InputError):
    pass


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.prepared = self.path / "prepared"
        self._state_file = self.path / "run.json"
        self._lock_file = self.path / ".nestfold" / "lock"
        self._progress_file = self.path / ".nestfold" / "progress.json"

    def state(self) -> dict[str, Any]:
        return read_versioned(self._state_file, "run folder", FORMAT_VERSION)

    def write_state(self, state: dict[str, Any]) -> None:
        with whole_file(self._state_file, durable=True) as file:
            content = json.dumps({"format_version": FORMAT_VERSION, **state}, indent=1, ensure_ascii=False)
            file.write_text(content, encoding="utf-8")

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

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder ours. The system frees the lock when its holder dies, however that happens."""
        self._refuse_strangers_files()
        self._lock_file.parent.mkdir(parents=True, exist_ok=True)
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
            with FileLock(self._lock_file, timeout=0):
                return False
        except OSError as error:  # a folder that we may only read has no run of ours
            return isinstance(error, Timeout)

    def status(self) -> tuple[bool, str]:
        """Whether the study is complete, and lines that say how it stands."""
        running = self.running
        if running and not self.has_state:
            return False, "running: preparing the samples"
        state = self.state()
        if state["complete"]:
            return True, f"complete: {state['fits_done']} fits"
        live = self.progress() if running else Progress()
        done, planned = live.fits_done or state["fits_done"], live.fits_planned or state["fits_planned"]
        fits = f"{done} of at most {planned} fits done" + f", {state['fits_failed']} failed" * bool(
            state["fits_failed"]
        )
        if running:
            left = f", about {duration(live.seconds_left)} left" if live.seconds_left else ""
            return False, "\n  ".join([f"running: {fits}{left}", *live.details()])
        return False, f"incomplete: {fits}. The same `nestfold run` command goes on from here."

    def _refuse_strangers_files(self) -> None:
        if self.path.is_file():
            raise InputError(f"{self.path} is a file, and --out needs a folder.")
        if self._lock_file.parent.exists() or (self.has_state and self.state()):
            return
        names = [*OUR_NAMES, *(f"{table}.csv" for table in OUR_TABLES)]
        if taken := [name for name in names if (self.path / name).exists()]:
            raise InputError(f"{self.path} is not a run folder, and a run would overwrite its {', '.join(taken)}.")
