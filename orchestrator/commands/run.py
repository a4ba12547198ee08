"""`prepare` and `run`: from a study to a run folder and its report."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from data_prep.audit.findings import audit
from data_prep.cohort.prepared import INDEX_FILE, Cohort
from data_prep.files import whole_file
from orchestrator.commands.design import Design
from orchestrator.commands.session import Provenance, Session
from orchestrator.hashing import digest
from orchestrator.observer import Observer
from orchestrator.report.output import Output, Report
from orchestrator.search.folds import folds_table
from orchestrator.search.results import result_tables
from orchestrator.search.schedule import Schedule
from orchestrator.storage.recipe_files import recipe_file
from orchestrator.storage.run_folder import DamagedState, RunFolder
from orchestrator.study.schema import Study

DECIDING_STATE = ("study", "data_hash", "recipe_files")


def prepare_run(study: Study, out: Path, observer: Observer, workers: int | None = None) -> Cohort:
    with _opened(study, out, observer, workers) as (_, _, writer):
        return writer.cohort


def run_study(study: Study, out: Path, observer: Observer, workers: int | None, address: str | None) -> Report:
    """Run or resume. An incomplete study raises, and still gets a report, marked as such, of what it has."""
    with _opened(study, out, observer, workers) as (session, replayed, writer):
        schedule = session.fit(replayed, workers, address, writer.save)
        from orchestrator.commands.report import report_run

        report = report_run(out.resolve())
        session.require_complete(schedule)
        return report


def data_hash(cohort: Cohort) -> str:
    cases = cohort.samples[["sample", "patient", "label"]].to_numpy().tolist()
    return digest(cases, cohort.lesions, cohort.pixel_hashes)


@contextmanager
def _opened(
    study: Study, out: Path, observer: Observer, workers: int | None
) -> Iterator[tuple[Session, Schedule | None, "_Writer"]]:
    design, folder = Design.of(study), RunFolder(out)
    with folder.locked():
        earlier = _earlier_state(folder, observer)
        try:
            cohort = design.prepare(folder.prepared, observer, workers)
            design.check_recipes(cohort)
            session = Session(study, folder, cohort, design.searches, observer, Provenance.of(earlier))
            writer = _Writer(folder, design, cohort, session.study, session.provenance, earlier)
            replayed = session.replay()
        except BaseException:
            # Where the samples have been replaced, the results beside them must not pass for theirs.
            whole = (folder.prepared / INDEX_FILE).exists()
            if earlier and not (whole and data_hash(Cohort.open(folder.prepared)) == earlier["data_hash"]):
                folder.write_state({**earlier, "complete": False})
            raise
        writer.save(replayed, None)
        for finding in writer.findings:
            observer.tell(f"Audit: {finding.summary} `nestfold check` gives the details.")
        yield session, replayed, writer


def _earlier_state(folder: RunFolder, observer: Observer) -> dict[str, Any]:
    try:
        return folder.state() if folder.has_state else {}
    except DamagedState as damage:
        observer.tell(f"{damage} It will be written again.")
        return {}


class _Writer:
    def __init__(
        self,
        folder: RunFolder,
        design: Design,
        cohort: Cohort,
        frozen: Study,
        provenance: Provenance,
        earlier: dict[str, Any],
    ) -> None:
        self._folder, self._design, self.cohort, self._frozen = folder, design, cohort, frozen
        self._provenance, self._earlier = provenance, earlier
        self.findings, self._data_hash = audit(cohort), data_hash(cohort)
        self._saved: tuple[int, int] | None = None

    def save(self, schedule: Schedule | None, seconds_left: float | None) -> None:
        folder, state = self._folder, self._state(schedule, seconds_left)
        # In this order, a folder caught halfway neither claims to be complete nor shows another study's report.
        if not state["complete"] or any(state[key] != self._earlier.get(key) for key in DECIDING_STATE):
            folder.write_state({**state, "complete": False})
            if self._saved is None:
                Output(folder.path).clear()
        if self._saved != (progress := (state["fits_done"], state["fits_failed"])):
            tables = result_tables(self.cohort, schedule, self._frozen.folds.repeats)
            tables["folds"] = folds_table(self.cohort.samples, self._design.folds)
            for name, table in tables.items():
                with whole_file(folder.path / f"{name}.csv") as file:
                    table.to_csv(file, index=False)
            self._saved = progress
        if state["complete"]:
            folder.write_state(state)

    def _state(self, schedule: Schedule | None, seconds_left: float | None) -> dict[str, Any]:
        cohort, design, study = self.cohort, self._design, self._design.study.model_dump(mode="json")
        if not design.study.folds.split:
            study["folds"]["outer"] = len(design.folds[0].outer_folds)
        copies = {name: recipe_file(method["recipe"]) for name, method in self._frozen.methods.items()}
        done = len(schedule.records) if schedule else 0
        return {
            "complete": bool(schedule and schedule.complete),
            "fits_done": done,
            "fits_planned": done + schedule.fits_left if schedule else sum(plan.fits for plan in design.searches),
            "fits_failed": len(schedule.errors) if schedule else 0,
            "seconds_left": seconds_left,
            "study": study,
            "recipe_files": {name: str(file.relative_to(self._folder.path)) for name, file in copies.items() if file},
            "classes": cohort.classes,
            "positive": cohort.positive,
            "kind": cohort.kind,
            "size": cohort.pixels.shape[-1],
            "own_folds": "fold" in cohort.samples,
            "data_hash": self._data_hash,
            "audit": [dataclasses.asdict(finding) for finding in self.findings],
            "precision": schedule.maker.precision if schedule else None,
            **dataclasses.asdict(self._provenance),
        }
