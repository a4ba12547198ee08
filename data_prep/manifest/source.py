"""What the manifest hands to sampling."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from data_prep.errors import InputError
from data_prep.manifest.marks import Mark


@dataclass(frozen=True)
class Channel:
    name: str
    file: Path


@dataclass(frozen=True)
class Source:
    """Where a sample's pixels come from."""

    file: Path  # of the first channel
    written: str  # the path as the manifest spells it
    rows: tuple[int, ...]
    region: str | None  # set where the sample is cut from a registered scan
    marks: tuple[Mark, ...]
    other_channels: tuple[Channel, ...] = ()

    @property
    def scan(self) -> Hashable:
        """What is sampled in one go. The regions of a head share it; crops around two marks of one file do not."""
        return self.file, self.other_channels, self.marks


@contextmanager
def naming(file: Path, role: str) -> Iterator[None]:
    """For a fault in one of a sample's further files, as errors name only its first."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{role} {file.name!r}: {error}") from error
