"""The first repeat's inner fits as TensorBoard's event files, which the driver writes while they train.

A TensorBoard run is one candidate at one budget, and a chart is one inner fold of one outer fold. So each chart sets
the candidates side by side on the same patients, and the files do not multiply with folds and fractions.
"""

import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from data_prep.files import make_folder
from orchestrator.hashing import digest
from orchestrator.search.fits import Fit
from orchestrator.search.halving import Search
from orchestrator.search.inner_curves import scored_points
from orchestrator.search.schedule import Schedule
from trainables.contract.request import SettingValues
from trainables.contract.trace import Trace

FOLDER = "tensorboard"
MOST_RUNS = 100  # for each method
UPDATE_SECONDS = 5.0
_EVENT_FILE = "events.out.tfevents.{}.nestfold"
_LONGEST_NAME = 100

Scalar = tuple[str, int, float]  # tag, epoch and value


@dataclass
class _Line:
    """One fit, as one outer fold's search sees it."""

    run: Path
    place: str
    fit: Fit
    inner: str
    trained: int = 0  # the last epochs written
    scored: int = 0


class Board:
    """It starts afresh from the records, so a resumed run repeats no point, and an edited study shows no old one."""

    def __init__(self, run: Path, schedule: Schedule) -> None:
        self._folder, self._schedule, self._store = run / FOLDER, schedule, schedule.store
        self._searches = [one for one in schedule.searches if one.plan.repeat == 0 and one.plan.outer is not None]
        self._followed = Counter[Search]()
        self._runs: defaultdict[str, set[Path]] = defaultdict(set)
        self._unfinished: list[_Line] = []
        # A new name, which a TensorBoard that is already open will notice.
        self._file_name, self._due = _EVENT_FILE.format(time.time_ns() // 1000), 0.0
        if self._searches:
            self._clear()

    def update(self, *, now: bool = False) -> None:
        if not now and time.monotonic() < self._due:
            return
        self._unfinished += [line for search in self._searches for line in self._new_lines(search)]
        scalars: defaultdict[Path, list[Scalar]] = defaultdict(list)
        records = self._schedule.records
        for line in self._unfinished:
            if trace := self._store.trace(line.fit.key) if line.fit.key in records else self._trace_so_far(line.fit):
                scalars[line.run] += self._new_scalars(line, trace)
        self._unfinished = [line for line in self._unfinished if line.fit.key not in records]
        for run, new in scalars.items():
            with suppress(OSError):  # it is only for watching, so a full disk is left for a fit's record to report
                _append(run / self._file_name, new)
        self._due = time.monotonic() + UPDATE_SECONDS

    def _new_lines(self, search: Search) -> Iterator[_Line]:
        """Only of fits that this search asked for, and only on its inner rows."""
        plan, study = search.plan, self._schedule.maker.study
        method = self._folder / f"{list(study.methods).index(plan.method) + 1}-{_safe(plan.method)}"
        share = f"{plan.fraction * 100:g}% of labels, " if len(study.label_fractions) > 1 else ""
        asked, self._followed[search] = search.asked[self._followed[search] :], len(search.asked)
        for ask in asked:
            run, runs = method / _run_name(ask.candidate.settings, ask.budget), self._runs[plan.method]
            if run not in runs and len(runs) >= MOST_RUNS:
                continue
            fit, (_, inner) = search.inner_fit(ask), plan.inner[ask.fold]
            if fit.request.watched:
                runs.add(run)
                yield _Line(run, f"{share}outer {plan.outer}, inner {inner.rpartition('/')[2]}", fit, inner)

    def _trace_so_far(self, fit: Fit) -> Trace | None:
        content = self._store.load(fit.key)
        return Trace.from_bytes(content) if content else None

    def _new_scalars(self, line: _Line, trace: Trace) -> Iterator[Scalar]:
        maker = self._schedule.maker
        for epoch, loss in enumerate(trace.losses[line.trained :].tolist(), start=line.trained + 1):
            yield f"training loss/{line.place}", epoch, loss
            line.trained = epoch
        if len(trace.epochs) and trace.epochs[-1] > line.scored:
            for point in scored_points(trace, line.fit, line.inner, maker):
                if point.epoch > line.scored:
                    yield f"held-out loss/{line.place}", point.epoch, point.held_out_loss
                    yield f"held-out {maker.study.search.metric}/{line.place}", point.epoch, point.score
            line.scored = int(trace.epochs[-1])

    def _clear(self) -> None:
        for file in list(self._folder.glob(f"*/*/{_EVENT_FILE.format('[0-9]*')}")):
            with suppress(OSError):  # a folder stays if it holds anything else
                file.unlink()
                file.parent.rmdir()
                file.parent.parent.rmdir()


def _run_name(settings: SettingValues, budget: float) -> str:
    return _safe(",".join([*(f"{name}={value}".lower() for name, value in settings.items()), f"budget={budget:.2g}"]))


def _safe(text: str) -> str:
    """A folder's name on any system. A hash keeps apart those that differed only in what was lost."""
    name = re.sub(r"[^A-Za-z0-9_=,+.-]+", "-", text)[:_LONGEST_NAME].strip(".-")
    return name if name == text else f"{name}-{digest(text)[:6]}".lstrip("-")


def _append(file: Path, scalars: list[Scalar]) -> None:
    """TensorBoard's own file writer would keep a file and a thread for each run, and tensorboardX imports torch."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    for folder in reversed(file.parents[:3]):
        make_folder(folder, private=True)
    events = [] if file.exists() else [Event(wall_time=time.time(), file_version="brain.Event:2")]
    for tag, epoch, value in scalars:
        summary = {"value": [{"tag": tag, "simple_value": value}]}
        events.append(Event(wall_time=time.time(), step=epoch, summary=summary))
    with open(file, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as records:
        for event in events:
            RecordWriter(records).write(event.SerializeToString())
