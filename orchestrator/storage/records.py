"""Finished fits on disk, and the training snapshots that save work between them."""

import contextlib
import io
import json
import re
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.files import SCRATCH_NAME, whole_file
from data_prep.hashing import bytes_digest
from orchestrator.errors import StudyFailed
from trainables.contract.request import Curve, FitResult
from trainables.contract.trace import Trace

SNAPSHOT_BYTES = 20 * 2**30
DURABLE_SECONDS = 0.5  # a quicker fit is sooner repeated after a power cut than flushed to the disk each time
SNAPSHOT_NAME = re.compile(r"[0-9a-f]{32,}")


class DamagedRecord(StudyFailed):
    def __init__(self, file: Path) -> None:
        super().__init__(f"{file} is damaged or missing, so that fit has to run again.")


@dataclass(frozen=True, slots=True)
class Record:
    probabilities: np.ndarray
    curve: Curve
    seconds: float
    finished: str
    diverged: bool
    weights_bytes: int
    weights_hash: str
    embeddings: np.ndarray | None = None
    gradcam: np.ndarray | None = None
    part_hashes: Sequence[str] = ()  # of the weights of an average's models, each in a file that other fits may share
    trace: Trace | None = None


def read_record(run: Path, key: str) -> Record | None:
    """None where the fit is not done."""
    file = _record_file(run, key)
    if not file.exists():
        return None
    try:
        with np.load(io.BytesIO(file.read_bytes())) as saved:
            if saved.zip.testzip():
                raise DamagedRecord(file)
            arrays = {name: saved[name] for name in ("embeddings", "gradcam") if name in saved}
            if "held_out_logits" in saved:
                arrays["trace"] = Trace(saved["losses"], saved["held_out_epochs"], saved["held_out_logits"])
            return Record(saved["probabilities"], **json.loads(saved["facts"].tobytes()), **arrays)
    except (zipfile.BadZipFile, ValueError, EOFError, KeyError, NotImplementedError, RuntimeError):
        raise DamagedRecord(file) from None


def _record_file(run: Path, key: str) -> Path:
    return run / "fits" / f"{key}.npz"


class FitStore:
    """Its files are named by hashes, so they need no ledger: a file of any other name is left alone."""

    def __init__(self, run: Path) -> None:
        self._run, self._fits, self._snapshots = run, run / "fits", run / "snapshots"

    def keep(self, key: str, result: FitResult | None, seconds: float) -> None:
        """Put a fit's record in place, after its weights. No result means that it diverged."""
        weights = (result and result.weights) or b""
        parts = {bytes_digest(content): content for content in result.part_weights} if result else {}
        for name, content in ({key: weights} if weights else parts).items():
            with whole_file(self._weights_file(name), durable=True, private=True) as file:
                file.write_bytes(content)
        facts = {
            "curve": result.curve if result else [],
            "seconds": seconds,
            "finished": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "diverged": result is None,
            "weights_bytes": len(weights) + sum(map(len, result.part_weights if result else ())),
            "weights_hash": bytes_digest(weights),
            "part_hashes": tuple(map(bytes_digest, result.part_weights if result else ())),
        }
        arrays: dict[str, Any] = {"facts": np.frombuffer(json.dumps(facts).encode(), np.uint8)}
        arrays["probabilities"] = result.probabilities if result else np.empty((0, 0), np.float32)
        if result:
            optional = {"embeddings": result.embeddings, "gradcam": result.gradcam}
            arrays |= {name: array for name, array in optional.items() if array is not None}
        if result and (trace := result.trace):
            arrays |= {"losses": trace.losses, "held_out_epochs": trace.epochs, "held_out_logits": trace.logits}
        np.savez(packed := io.BytesIO(), **arrays)
        with whole_file(_record_file(self._run, key), durable=seconds > DURABLE_SECONDS, private=True) as file:
            file.write_bytes(packed.getbuffer())

    def record(self, key: str) -> Record | None:
        """What a search needs of a record. A damaged fit's files are removed, so that it runs again."""
        try:
            record = read_record(self._run, key)
        except DamagedRecord:
            raise self._discard(key, _record_file(self._run, key)) from None
        if record is None:
            return None
        files = [self._weights_file(name) for name in record.part_hashes or [key]]
        if record.weights_bytes != sum(file.stat().st_size for file in files if file.exists()):
            raise self._discard(key, min(files, key=lambda file: file.stat().st_size if file.exists() else -1))
        # Only a kept model's curve is reported, and thousands of others would crowd the driver.
        curve = record.curve if record.weights_bytes or record.embeddings is not None else []
        return replace(record, curve=curve, embeddings=None, gradcam=None, trace=None)

    def finished_record(self, key: str) -> Record:
        if (record := self.record(key)) is None:
            raise DamagedRecord(_record_file(self._run, key))
        return record

    def weights(self, key: str) -> bytes:
        """Of a fit that is no average, as they are stored. See `model_weights` for a network's."""
        [content] = self.weights_of_each_model(key)
        return content

    def weights_of_each_model(self, key: str) -> list[bytes]:
        record, contents = self.finished_record(key), []
        for name, expected in [(one, one) for one in record.part_hashes] or [(key, record.weights_hash)]:
            contents.append(self._weights_file(name).read_bytes())
            if bytes_digest(contents[-1]) != expected:
                raise self._discard(key, self._weights_file(name))
        return contents

    def trace(self, key: str) -> Trace | None:
        """Of a watched fit that is done. It is read afresh, as the driver holds none."""
        with contextlib.suppress(DamagedRecord):
            return record.trace if (record := read_record(self._run, key)) else None
        return None

    def load(self, name: str) -> bytes | None:
        try:
            return (self._snapshots / name).read_bytes()
        except FileNotFoundError:
            return None

    def save(self, name: str, content: bytes) -> None:
        # A snapshot only saves work, so a full disk must not fail the fit here.
        with contextlib.suppress(OSError), whole_file(self._snapshots / name, private=True) as file:
            file.write_bytes(content)

    def trim_snapshots(self, spent: tuple[str, ...] = ()) -> None:
        """Drop those whose names begin as `spent`, then the oldest beyond a fixed size or half of the disk's room."""
        for file in self._snapshot_files():
            if file.name.startswith(spent):
                file.unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            newest_first = sorted(((f.stat(), f) for f in self._snapshot_files()), key=lambda f: -f[0].st_mtime)
            held = sum(stat.st_size for stat, _ in newest_first)
            room = min(SNAPSHOT_BYTES, (shutil.disk_usage(self._snapshots).free + held) // 2)
            for stat, file in newest_first:
                room -= stat.st_size
                if room < 0:
                    file.unlink()

    def drop_snapshots(self) -> None:
        self.drop_half_written()
        for file in self._snapshot_files():
            file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self._snapshots.rmdir()

    def drop_half_written(self) -> None:
        for file in [*self._fits.glob(".partial-*"), *self._snapshots.glob(".partial-*")]:
            if SCRATCH_NAME.fullmatch(file.name):
                file.unlink(missing_ok=True)

    def _snapshot_files(self) -> list[Path]:
        return [file for file in self._snapshots.glob("*") if SNAPSHOT_NAME.fullmatch(file.name)]

    def _weights_file(self, key: str) -> Path:
        return self._fits / f"{key}.safetensors"

    def _discard(self, key: str, file: Path) -> DamagedRecord:
        _record_file(self._run, key).unlink()
        self._weights_file(key).unlink(missing_ok=True)
        return DamagedRecord(file)
