"""Keeps a run folder's run.json and CSV files in step with its schedule."""

from data_prep.cohort.prepared import Cohort
from orchestrator.hashing import digest
from orchestrator.search.columns import cells_hash
from orchestrator.search.ensembles import Ensembles
from orchestrator.search.folds import folds_table
from orchestrator.search.results import result_tables
from orchestrator.search.schedule import Schedule
from orchestrator.search.study_plan import StudyPlan
from orchestrator.storage.history import hash_of_folds
from orchestrator.storage.run_folder import RunFolder
from orchestrator.storage.run_state import Provenance, RunState
from orchestrator.storage.tables import CASE, write_run_table
from orchestrator.study.descriptions import describe_methods
from orchestrator.study.schema import Study


def data_hash(cohort: Cohort, study: Study) -> str:
    cells = filter(None, [cells_hash(cohort.samples, study)])
    return digest(cohort.samples[CASE].to_numpy().tolist(), cohort.lesions, cohort.pixel_hashes, *cells)


class RunWriter:
    def __init__(
        self,
        folder: RunFolder,
        plan: StudyPlan,
        cohort: Cohort,
        with_copies: Study,
        provenance: Provenance,
        seen: list[str],
    ) -> None:
        self._files, self._plan, self._cohort, self._provenance, self._seen = (
            folder.files,
            plan,
            cohort,
            provenance,
            seen,
        )
        self._data_hash, self._descriptions = data_hash(cohort, plan.study), describe_methods(with_copies.methods)
        self._folds = folds_table(cohort.samples, plan.folds)
        self._ensembles = Ensembles(plan.folds[0].units)
        self._folds_hash = hash_of_folds(self._folds)
        copies = {name: method.recipe.file for name, method in with_copies.methods.items()}
        self._recipe_files = {name: file.relative_to(folder.path).as_posix() for name, file in copies.items() if file}
        self._saved: tuple[int, int] | None = None

    def save(self, schedule: Schedule | None, seconds_left: float | None, *, was_complete: bool = False) -> None:
        """In this order, a folder caught halfway does not claim to be complete."""
        state = self.state(schedule, seconds_left)
        if not (state.complete and was_complete):
            state.as_incomplete().write(self._files)
        if self._saved != (counts := (state.fits_done, state.fits_failed)):
            tables = result_tables(schedule, state.classes, self._ensembles)
            tables["folds"] = self._folds
            for name, table in tables.items():
                write_run_table(self._files, name, table, state.classes, state.study.folds.repeats)
            self._saved = counts
        if state.complete:
            # Its own design goes without saying, so that running a finished study again changes no byte.
            state.model_copy(update={"seen": sorted(set(state.seen) - {state.design})}).write(self._files)

    def state(self, schedule: Schedule | None, seconds_left: float | None = None) -> RunState:
        cohort, plan, study = self._cohort, self._plan, self._plan.study
        if not study.folds.split:
            folds = study.folds.model_copy(update={"outer": len(plan.folds[0].outer_folds)})
            study = study.model_copy(update={"folds": folds})
        assert cohort.preprocessing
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
            size=cohort.preprocessing.size,
            preprocessing=cohort.preprocessing,
            own_folds="fold" in cohort.samples,
            data_hash=self._data_hash,
            audit=plan.audit.findings,
            exclusions=plan.manifest.exclusions,
            precision=schedule.maker.precision if schedule else None,
            found_precision=self._provenance.found_precision,
            device=self._provenance.device,
            versions=self._provenance.versions,
            descriptions=self._descriptions,
            input_files=self._provenance.input_files,
            code=self._provenance.code,
            folds_hash=self._folds_hash,
            seen=self._seen,
        )
