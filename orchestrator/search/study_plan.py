"""A study set against its manifest: checked before any pixel is read, and planned once the audit has seen them."""

from dataclasses import dataclass, replace
from pathlib import Path

from data_prep.audit.findings import Audit, audit
from data_prep.cohort.prepare import prepare
from data_prep.cohort.prepared import Cohort
from data_prep.errors import InputError
from data_prep.manifest.samples import Manifest, read_manifest
from orchestrator.evaluation.inputs.subgroup_columns import check_subgroups
from orchestrator.observer import Observer
from orchestrator.search.columns import check_columns, with_columns_named
from orchestrator.search.folds import FoldPlan, plan_folds
from orchestrator.search.halving import SearchPlan, plan_searches
from orchestrator.study.recipe_settings import corners_of, with_defaults_for
from orchestrator.study.schema import Study
from trainables.contract.request import RecipeError
from trainables.recipes import catalogue


@dataclass(frozen=True)
class StudyPlan:
    study: Study
    manifest: Manifest
    folds: list[FoldPlan]
    searches: list[SearchPlan]
    _audit: Audit | None = None

    @classmethod
    def of(cls, study: Study) -> "StudyPlan":
        """Its folds are by patient alone, and serve only to refuse an impossible plan quickly. See `audited`."""
        manifest = read_manifest(study.data)
        samples = study.data.preprocessing(manifest.kind)
        methods = {
            name: with_columns_named(with_defaults_for(samples, method, manifest.classes), manifest.samples)
            for name, method in study.methods.items()
        }
        study = study.model_copy(update={"methods": methods})
        check_columns(study, manifest)
        check_subgroups(
            [*study.report.subgroups, *(study.report.characteristics or [])], list(manifest.samples.columns)
        )
        if study.report.readers:
            from orchestrator.evaluation.inputs.readers_file import read_answers

            read_answers(study.report.readers, manifest.samples, manifest.classes, manifest.excluded)
        folds = plan_folds(manifest.samples, study)
        return cls(study, manifest, folds, plan_searches(study, folds))

    def prepare(self, folder: Path, observer: Observer, workers: int | None = None) -> Cohort:
        return prepare(self.manifest, self.study.data, folder, workers=workers, progress=observer.preparing)

    def audited(self, cohort: Cohort) -> "StudyPlan":
        """The plan to run, in which patients joined by near copies are one."""
        found = audit(cohort, self.study.data.near_copies)
        if found.units == cohort.samples["patient"].tolist():
            return replace(self, _audit=found)
        folds = plan_folds(cohort.samples, self.study, found.units)
        return replace(self, folds=folds, searches=plan_searches(self.study, folds), _audit=found)

    @property
    def audit(self) -> Audit:
        assert self._audit, "only an audited plan may be run"
        return self._audit

    def check_recipes(self, cohort: Cohort) -> None:
        shape = cohort.pixels.shape[1:]
        for name, method in self.study.methods.items():
            try:
                for settings in corners_of(method):
                    catalogue.check_data(method.recipe, settings, shape)
            except RecipeError as error:
                raise InputError(f"methods.{name}: {error}") from None
