"""Keeps a run folder's run.json and CSV files in step with its schedule."""

from collections.abc import Callable
from pathlib import Path

from data_prep.cohort.prepared import Cohort
from orchestrator.hashing import digest
from orchestrator.search.folds import folds_table
from orchestrator.search.results import result_tables
from orchestrator.search.schedule import Schedule
from orchestrator.search.study_plan import StudyPlan
from orchestrator.storage.run_state import Provenance, RunState
from orchestrator.storage.tables import CASE, table_file, write_run_table
from orchestrator.study.schema import Study


def data_hash(cohort: Cohort) -> str:
    return digest(cohort.samples[CASE].to_numpy().tolist(), cohort.lesions, cohort.pixel_hashes)


class RunWriter:
    def __init__(
        self,
        run: Path,
        plan: StudyPlan,
        cohort: Cohort,
        with_copies: Study,
        provenance: Provenance,
        earlier: RunState | None,
        clear_report: Callable[[], None],
    ) -> None:
        self._run, self._plan, self._cohort, self._provenance, self._earlier = run, plan, cohort, provenance, earlier
        self.findings, self._data_hash = plan.audit.findings, data_hash(cohort)
        copies = {name: method.recipe.file for name, method in with_copies.methods.items()}
        self._recipe_files = {name: str(file.relative_to(run)) for name, file in copies.items() if file}
        self._clear_report = clear_report
        self._saved: tuple[int, int] | None = None

    def save(self, schedule: Schedule | None, seconds_left: float | None) -> None:
        state = self._state(schedule, seconds_left)
        same_inputs = self._earlier is not None and state.has_inputs_of(self._earlier)
        # In this order, a folder caught halfway neither claims to be complete nor shows another study's report.
        if not same_inputs and self._saved is None:
            if self._earlier:
                self._earlier.as_incomplete().write(self._run)
            table_file(self._run, "search").unlink(missing_ok=True)  # or its candidates would pass for this study's
        if not (state.complete and same_inputs):
            state.as_incomplete().write(self._run)
            if self._saved is None:
                self._clear_report()
        if self._saved != (counts := (state.fits_done, state.fits_failed)):
            tables = result_tables(schedule, state.classes)
            tables["folds"] = folds_table(self._cohort.samples, self._plan.folds)
            for name, table in tables.items():
                write_run_table(self._run, name, table, state.classes, state.study.folds.repeats)
            self._saved = counts
        if state.complete:
            state.write(self._run)

    def _state(self, schedule: Schedule | None, seconds_left: float | None) -> RunState:
        cohort, plan, study = self._cohort, self._plan, self._plan.study
        if not study.folds.split:
            folds = study.folds.model_copy(update={"outer": len(plan.folds[0].outer_folds)})
            study = study.model_copy(update={"folds": folds})
        done = len(schedule.records) if schedule else 0
        return RunState(
            complete=bool(schedule and schedule.complete),
            fits_done=done,
            fits_planned=done + schedule.fits_left if schedule else sum(search.fits for search in plan.searches),
            fits_failed=len(schedule.errors) if schedule else 0,
            seconds_left=seconds_left,
            study=study,
            recipe_files=self._recipe_files,
            classes=cohort.classes,
            positive=cohort.positive,
            kind=cohort.kind,
            size=cohort.pixels.shape[-1],
            own_folds="fold" in cohort.samples,
            data_hash=self._data_hash,
            audit=self.findings,
            precision=schedule.maker.precision if schedule else None,
            found_precision=self._provenance.found_precision,
            device=self._provenance.device,
            versions=self._provenance.versions,
        )
