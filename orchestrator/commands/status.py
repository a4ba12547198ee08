"""`status`: how far a run has come. Light on imports, as it is run often and beside a busy study."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.execution.head_election import Heads
from orchestrator.progress import Progress, duration
from orchestrator.storage.run_folder import RunFolder


@dataclass(frozen=True)
class Status:
    complete: bool
    text: str


def run_status(run: Path) -> Status:
    folder = RunFolder(run)
    # On some cluster file systems, a lock is seen only on the node that holds it.
    running = folder.running or Heads(folder.path).lately_led()
    if running and not folder.has_state:
        return Status(False, "running: preparing the samples")
    saved = folder.counts()
    live = folder.progress() if running else Progress()
    # Users fetch the folder, and take a cloud's head down, as soon as they read "complete".
    if saved.complete and not running:
        return Status(True, f"complete: {saved.fits_done} fits")
    if saved.complete and live.fits_done >= live.fits_planned and not live.waiting:
        return Status(False, f"running: all {saved.fits_done} fits are done, and files are still being written")
    fits = f"{live.fits_done or saved.fits_done} of at most {live.fits_planned or saved.fits_planned} fits done"
    if saved.fits_failed:
        fits += f", {saved.fits_failed} failed"
    if running:
        left = f", about {duration(live.seconds_left)} left" if live.seconds_left else ""
        return Status(False, "\n  ".join([f"running: {fits}{left}", *live.details()]))
    return Status(False, f"incomplete: {fits}. The same `nestfold run` command goes on from here.")
