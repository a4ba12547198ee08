"""Writing a file so that it is either whole or absent. Users' folders are written through `owned_folder.py`."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SCRATCH_NAME = re.compile(r"\.partial-[0-9a-f]{32}(\..*)?")
IGNORE_ALL = b"*\n"


def scratch_name(suffix: str = "") -> str:
    return f".partial-{uuid.uuid4().hex}{suffix}"


def make_folder(folder: Path, *, private: bool = False, unversioned: bool = False) -> None:
    """Only its owner may open a new `private` one. Git ignores an `unversioned` one that is new or empty."""
    with suppress(FileExistsError):
        folder.mkdir(0o700 if private else 0o777, parents=True)
    if unversioned and folder.is_dir() and not any(folder.iterdir()):
        (ignore := folder / ".gitignore").touch(0o600 if private else 0o666)
        ignore.write_bytes(IGNORE_ALL)


@contextmanager
def whole_file(path: Path, *, durable: bool = False, private: bool = False) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` when the block ends. `durable` also survives a power cut.

    Nothing is written in place, so a file that is linked to `path` keeps its content.
    """
    make_folder(path.parent, private=private)
    scratch = path.with_name(scratch_name(path.suffix))
    try:
        scratch.touch(0o600 if private else 0o666, exist_ok=False)
        yield scratch
        if durable:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
