"""`prepare` and `run`: from a study to a run folder and its report."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from data_prep.audit import Finding, audit
from data_prep.cohort import INDEX_FILE, Cohort
from data_prep.files import whole_file
from orchestrator.design import Design
from orchestrator.folds import folds_table
from orchestrator.hashing import digest
from orchestrator.observer import Observer
from orchestrator.recipe_files import recipe_file
from orchestrator.report.output import Output, Report
from orchestrator.results import result_tables
from orchestrator.run_folder import DamagedState, RunFolder
from orchestrator.session import Session
from orchestrator.study import Study

DECIDING_STATE = ("study", "data_hash", "recipe_files")


def prepare_run(study: Study, out: Path, observer: Observer) -> Cohort:
    with _opened(study, out, observer) as session:
        return session.cohort


def run_study(study: Study, out: Path, observer: Observer, workers: int | None, address: str | None) -> Report:
    """Run or resume. An incomplete study raises, and still gets a report, marked as such, of what it has."""
    with _opened(study, out, observer) as session:
        session.fit(workers, address)
        from orchestrator.report.build import report_run

        report = report_run(session.folder.path)
        session.require_complete()
        return report


def data_hash(cohort: Cohort) -> str:
    cases = cohort.samples[["sample", "patient", "label"]].to_numpy().tolist()
    return digest(cases, cohort.lesions, cohort.pixel_hashes)


@contextmanager
def _opened(study: Study, out: Path, observer: Observer) -> Iterator[Session]:
    design, folder = Design.of(study), RunFolder(out)
    with folder.locked():
        earlier = _earlier_state(folder, observer)
        try:
            cohort = design.prepare(folder.prepared, observer)
            design.check_recipes(cohort)
            writer = _Writer(design, cohort, audit(cohort), earlier)
            session = Session(study, folder, cohort, design.searches, observer, earlier, writer.save)
        except BaseException:
            # Where the samples have been replaced, the results beside them must not pass for theirs.
            whole = (folder.prepared / INDEX_FILE).exists()
            if earlier and not (whole and data_hash(Cohort.open(folder.prepared)) == earlier["data_hash"]):
                folder.write_state({**earlier, "complete": False})
            raise
        writer.save(session)
        for finding in writer.findings:
            observer.tell(f"Audit: {finding.summary} `nestfold check` gives the details.")
        yield session


def _earlier_state(folder: RunFolder, observer: Observer) -> dict[str, Any]:
    try:
        return folder.state() if folder.has_state else {}
    except DamagedState as damage:
        observer.tell(f"{damage} It will be written again.")
        return {}


class _Writer:
    def __init__(self, design: Design, cohort: Cohort, findings: list[Finding], earlier: dict[str, Any]) -> None:
        self._design, self._cohort, self.findings, self._earlier = design, cohort, findings, earlier
        self._data_hash = data_hash(cohort)
        self._saved: tuple[int, int] | None = None

    def save(self, session: Session) -> None:
        folder, state = session.folder, self._state(session)
        # In this order, a folder caught halfway neither claims to be complete nor shows another study's report.
        if not state["complete"] or any(state[key] != self._earlier.get(key) for key in DECIDING_STATE):
            folder.write_state({**state, "complete": False})
            if self._saved is None:
                Output(folder.path).clear()
        if self._saved != (progress := (state["fits_done"], state["fits_failed"])):
            tables = result_tables(self._cohort, session.schedule, session.study.folds.repeats)
            tables["folds"] = folds_table(self._cohort.samples, self._design.folds)
            for name, table in tables.items():
                with whole_file(folder.path / f"{name}.csv") as file:
                    table.to_csv(file, index=False)
            self._saved = progress
        if state["complete"]:
            folder.write_state(state)

    def _state(self, session: Session) -> dict[str, Any]:
        cohort, schedule, study = self._cohort, session.schedule, session.as_written.model_dump(mode="json")
        if not session.study.folds.split:
            study["folds"]["outer"] = len(self._design.folds[0].outer_folds)
        copies = {name: recipe_file(method["recipe"]) for name, method in session.study.methods.items()}
        return {
            "complete": bool(schedule and schedule.complete),
            "fits_done": session.fits_done,
            "fits_planned": session.fits_planned,
            "fits_failed": len(schedule.errors) if schedule else 0,
            "seconds_left": session.seconds_left,
            "study": study,
            "recipe_files": {name: str(file.relative_to(session.folder.path)) for name, file in copies.items() if file},
            "classes": cohort.classes,
            "positive": cohort.positive,
            "kind": cohort.kind,
            "size": cohort.pixels.shape[-1],
            "own_folds": "fold" in cohort.samples,
            "data_hash": self._data_hash,
            "audit": [dataclasses.asdict(finding) for finding in self.findings],
            "precision": session.precision,
            "found_precision": session.found_precision,
            "device": session.device,
            "versions": session.versions,
        }
