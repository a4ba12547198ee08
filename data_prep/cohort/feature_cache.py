"""The cache of frozen encoders' features, with an entry for each encoder and sample."""

import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.cohort.cache import DAMAGE, array_in, cache_part, key_of
from data_prep.files import whole_file

PART = "features"


class FeatureCache:
    """Any entry may be damaged or deleted at any time, and another run may be writing the same one."""

    def __init__(self, cache: Path, encoder: str, sample_shape: tuple[int, ...]) -> None:
        """`encoder` hashes all that decides a sample's features, but for its pixels."""
        self._cache, self._encoder = cache, [encoder, sample_shape]

    def has(self, pixel_hash: str) -> bool:
        """A quick look, which does not notice damage."""
        return self._file(pixel_hash).is_file()

    def load(self, pixel_hash: str, names: Iterable[str]) -> dict[str, np.ndarray] | None:
        """None where the entry is absent or damaged."""
        try:
            with zipfile.ZipFile(self._file(pixel_hash)) as entry:
                return {name: array_in(entry, name) for name in names}
        except DAMAGE:
            return None

    def store(self, samples: Mapping[str, Mapping[str, Any]]) -> None:
        """Arrays by name, by their sample's pixel hash. The cache only saves work, so a full disk is no error."""
        cache_part(self._cache, PART)
        for pixel_hash, arrays in samples.items():
            with suppress(OSError), whole_file(self._file(pixel_hash), private=True) as scratch:
                np.savez(scratch, **arrays)

    def _file(self, pixel_hash: str) -> Path:
        key = key_of(self._encoder, pixel_hash)
        return self._cache / PART / key[:2] / f"{key}.npz"
