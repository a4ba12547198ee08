"""References to a recipe and to weights. No torch here, so that a driver need not import it."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class RecipeReference:
    """A built-in recipe's name, or a name in a user's file. As text, `contrastive` or `my_file.py:Name`."""

    name: str
    file: Path | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Any text parses. The catalogue says whether there is such a recipe."""
        file, colon, name = text.rpartition(":")
        return cls(name, Path(file) if colon else None)

    def __str__(self) -> str:
        return self.name if self.file is None else f"{self.file}:{self.name}"

    def at(self, file: Path) -> Self:
        """The same recipe, in a copy of its file."""
        return replace(self, file=file)


@dataclass(frozen=True)
class WeightsSource:
    """The weights that a recipe's settings ask for. The driver turns it into a `WeightsFile`."""

    local: Path | None = None
    timm_model: str | None = None  # what the weights must fit
    download: bool = False  # that model's published weights

    @property
    def is_random(self) -> bool:
        return self.local is None and not self.download


@dataclass(frozen=True)
class WeightsFile:
    """Weights that fits start from. They count by their digest, as the path differs between machines."""

    path: Path
    digest: str  # SHA-256 of the content

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open("rb") as file:
            return cls(path, hashlib.file_digest(file, "sha256").hexdigest())

    def at(self, path: Path) -> Self:
        """The same weights, in a copy of their file."""
        return replace(self, path=path)
