"""The records that a running study has taken in, in memory that does not grow with fits times samples."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from orchestrator.storage.records import FitStore, Record

HELD_BYTES = 2**26
NO_PROBABILITIES = np.empty((0, 0), np.float32)


class HeldRecords(Mapping[str, Record]):
    """Only the probabilities that were used last stay in memory. Others are read again when they are asked for."""

    def __init__(self, store: FitStore) -> None:
        self.outlines: dict[str, Record] = {}  # all of the records, without their probabilities
        self._store = store
        self._probabilities: OrderedDict[str, np.ndarray] = OrderedDict()
        self._bytes = 0

    def add(self, key: str, record: Record) -> None:
        self.outlines[key] = replace(record, probabilities=NO_PROBABILITIES)
        self._hold(key, record.probabilities)

    def __getitem__(self, key: str) -> Record:
        outline = self.outlines[key]
        if key not in self._probabilities:
            self._hold(key, self._store.finished_record(key).probabilities)
        self._probabilities.move_to_end(key)
        return replace(outline, probabilities=self._probabilities[key])

    def __contains__(self, key: object) -> bool:
        return key in self.outlines

    def __iter__(self) -> Iterator[str]:
        return iter(self.outlines)

    def __len__(self) -> int:
        return len(self.outlines)

    def _hold(self, key: str, probabilities: np.ndarray) -> None:
        while self._bytes > HELD_BYTES:
            self._bytes -= self._probabilities.popitem(last=False)[1].nbytes
        self._probabilities[key] = probabilities
        self._bytes += probabilities.nbytes
