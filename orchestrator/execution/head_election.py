"""How a study's jobs agree on a head, through numbered folders inside the run folder.

Whoever makes the next folder is the head, and keeps rewriting a notice in it. Making a folder is atomic on every
shared file system, whereas flock is missing on some and holds only within one node on others. No job compares clocks.
"""

import dataclasses
import errno
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from data_prep.errors import InputError
from data_prep.files import whole_file

SILENCE_SECONDS = 90.0  # NFS may show an old notice for 60 s


@dataclass(frozen=True)
class Notice:
    job: str
    array: str  # the job array that the head belongs to, if any
    study: str  # a digest
    state: Literal["leading", "left", "complete", "failed"] = "leading"
    address: str = ""
    token: str = field(default="", repr=False)
    beat: int = 0

    @property
    def ends_study(self) -> bool:
        return self.state in ("complete", "failed")


@dataclass(frozen=True)
class HeadStatus:
    number: int  # of the latest head; 0 before the first
    notice: Notice | None
    alive: bool  # the notice has changed under our eyes, so it is not one that a killed head left behind
    vacant: bool


class Heads:
    def __init__(self, run: Path) -> None:
        self._folder = run / ".nestfold" / "heads"
        self._seen: tuple[int, Notice | None] | None = None
        self._seen_since = 0.0
        self._changed = False

    def numbers(self) -> list[int]:
        entries = self._folder.iterdir() if self._folder.exists() else ()
        return sorted(int(entry.name) for entry in entries if entry.name.isdecimal())

    def notice(self, number: int) -> Notice | None:
        try:
            return Notice(**json.loads(self._file(number).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None
        except OSError as error:
            if error.errno != errno.ESTALE:  # NFS, as the notice is replaced
                raise
            return None

    def look(self) -> HeadStatus:
        number = max(self.numbers(), default=0)
        notice = self.notice(number)
        if self._seen and self._seen[0] == number:
            notice = notice or self._seen[1]
        if self._seen != (number, notice):
            self._changed = self._seen is not None
            self._seen, self._seen_since = (number, notice), time.monotonic()
        gone = notice is not None and notice.state != "leading"
        vacant = number == 0 or gone or time.monotonic() - self._seen_since > SILENCE_SECONDS
        return HeadStatus(number, notice, alive=self._changed and notice is not None and not vacant, vacant=vacant)

    def lately_led(self) -> bool:
        """For `status`, which cannot wait to see a notice change, and so goes by its date. No job relies on this."""
        number = max(self.numbers(), default=0)
        notice = self.notice(number)
        if notice is None or notice.state != "leading":
            return False
        return time.time() - self._file(number).stat().st_mtime < SILENCE_SECONDS

    def claim(self, number: int) -> bool:
        """Of all the jobs that claim a number, one gets it."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if self._folder.stat().st_mode & 0o077:
            raise InputError(
                f"Other users can open {self._folder}, where the jobs keep their token. "
                "Run `chmod 700` on it, or put the run folder on a file system that keeps permissions."
            )
        try:
            self._file(number).parent.mkdir()
        except FileExistsError:
            return False
        return True

    def post(self, number: int, notice: Notice) -> None:
        with whole_file(self._file(number), private=True) as file:
            file.write_text(json.dumps(dataclasses.asdict(notice)))

    def _file(self, number: int) -> Path:
        return self._folder / str(number) / "notice.json"
