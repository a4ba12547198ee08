"""Sharing memory among the threads that prepare scans."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

from data_prep.allocation import spare_memory
from data_prep.errors import InputError

# A reader calls this between the header and the pixels, with the bytes that it will need. It may wait.
# A scan with several files calls it for each, and keeps the largest amount.
Reserve = Callable[[int], None]
SHARED_PART = 0.8  # the rest is for what the estimates miss, such as memory that is freed but not yet returned


def reserve_nothing(needed: int) -> None:
    """For a file that is read outside any budget."""


class MemoryBudget:
    """Scans are prepared together while they fit together. A larger one waits until it is alone."""

    def __init__(self) -> None:
        self._most = spare_memory()
        self._shared = SHARED_PART * min(self._most, psutil.virtual_memory().available)
        self._taken = 0
        self._freed = threading.Condition()

    @contextmanager
    def for_one_scan(self, working_space: int = 0) -> Iterator[Reserve]:
        """`working_space` is the bytes that it needs whatever its size."""
        held = 0

        def reserve(needed: int) -> None:
            nonlocal held
            needed += working_space
            if needed <= held:
                return
            # A cgroup kills with no word, so there would be no error to catch.
            if needed > self._most:
                raise MemoryError(f"it needs about {needed / 1e9:.2f} GB, and {self._most / 1e9:.2f} GB is left")
            with self._freed:
                # Two scans that each kept their part while asking for more would wait for ever.
                self._taken -= held
                held = 0
                self._freed.notify_all()
                self._freed.wait_for(lambda: not self._taken or self._taken + needed <= self._shared)
                self._taken += needed
                held = needed

        try:
            yield reserve
        finally:
            with self._freed:
                self._taken -= held
                self._freed.notify_all()


@contextmanager
def explaining_shortage(what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise InputError(
            f"There is not enough memory to prepare {what}{f' ({error})' if str(error) else ''}.\n"
            "Give the job more memory (`--mem` on SLURM), use fewer --workers, or crop or downsample the file. "
            "Then run the command again."
        ) from None
