"""Equal steps, no refit, one shared test set, and inner fits for fixed methods."""

import numpy as np
import pytest

from orchestrator.search.fits import FitMaker
from orchestrator.search.folds import plan_folds
from orchestrator.search.halving import plan_searches
from orchestrator.search.results import result_tables
from orchestrator.study.schema import tested_inner_fold as inner_fold_of
from tests.orchestrator.plans import SAMPLES, cohort_of, study_of
from tests.orchestrator.search.test_halving import play

FIXED = {"m": {"recipe": "contrastive", "lr": 1e-3}}


@pytest.mark.parametrize("folds", [{}, {"split": "6:2:2"}])
def test_fractions_share_a_seed_and_a_length_unless_epochs_are_fixed(folds):
    def fits(equal_steps):
        study = study_of(label_fractions=[0.5, 1], equal_steps=equal_steps, folds=folds)
        plan, maker = plan_folds(SAMPLES, study)[0], FitMaker(study, cohort_of(SAMPLES), "float32")
        splits = [(plan.outer_split(0, share), plan.inner_folds(0, share)[0][0]) for share in (0.5, 1.0)]
        return [[maker.fit("m", {"lr": 1e-3}, 1.0, 1.0, one, keep=False) for one in pair] for pair in splits]

    for half, whole, fixed_half, fixed_whole in zip(*fits(True), *fits(False), strict=True):
        assert (half.request.seed, half.work) == (whole.request.seed, whole.work)
        assert whole.request.train[half.request.labelled].tolist() == half.request.train.tolist()
        assert fixed_whole.key == whole.key and fixed_half.key != half.key
        assert fixed_half.work == len(half.request.train) < 0.6 * whole.work


@pytest.mark.parametrize("inner", ["shared", 3])
def test_a_withheld_label_or_pixel_decides_no_training(inner):
    study = study_of(label_fractions=[0.5], folds={"inner": inner})
    [plan] = plan_folds(SAMPLES, study)
    spoilt, withheld = cohort_of(SAMPLES.copy()), np.flatnonzero(plan.min_fraction > 0.5)
    spoilt.samples.loc[withheld, "label"] = "a"
    for row in withheld:
        spoilt.pixel_hashes[row] = "edited"
    for split in [plan.outer_split(0, 0.5), *(split for split, _ in plan.inner_folds(0, 0.5))]:
        before, after = (
            FitMaker(study, cohort, "float32").fit("m", {"lr": 1e-3}, 1.0, 0.5, split, keep=False).request
            for cohort in (cohort_of(SAMPLES), spoilt)
        )
        assert before.lineage == after.lineage and len(split.withheld)
        assert (plan.fold[split.withheld] != 0).all()


@pytest.mark.parametrize(
    ("sections", "inner_fits"),
    [({}, 10), ({"search": {"validate_fixed": False}}, 0), ({"folds": {"outer": 2}}, 0)],
)
def test_a_fixed_method_gets_inner_predictions_unless_declined_or_impossible(tmp_path, sections, inner_fits):
    schedule, played = play(tmp_path, methods=FIXED, **sections)
    assert schedule.complete and sum(not fit.request.keep_model for fit in played) == inner_fits
    assert len(result_tables(schedule, ["a", "b"])["inner_predictions"]) == (4 * len(SAMPLES) if inner_fits else 0)


@pytest.mark.parametrize("folds", [{}, {"inner": 5}, {"split": "7:1:2", "repeats": 2}])
def test_without_a_refit_the_tested_model_is_an_inner_one_that_saw_no_test_patient(tmp_path, folds):
    schedule, played = play(tmp_path, methods=FIXED, folds=folds | {"refit": False}, label_fractions=[0.8])
    inner_fits = {fit.request.lineage: fit for fit in played if not fit.request.keep_model}
    for search in schedule.searches:
        tested, plan = search.refit.request, search.plan
        split, name = plan.inner[inner_fold_of(plan.outer, len(plan.inner))]
        assert inner_fits[tested.lineage].request.trained_again and tested.train.tolist() == split.train.tolist()
        [test] = tested.held_out
        trained, validated, held_out = (set(SAMPLES["patient"][r]) for r in (tested.train, split.held_out[name], test))
        assert not (trained & validated or trained & held_out or validated & held_out)
    assert len({search.refit.request.lineage for search in schedule.searches}) == len(schedule.searches)


def test_repeats_of_a_split_share_its_test_patients_and_validate_on_new_ones():
    study = study_of(folds={"split": "7:1:2", "repeats": 5})
    plans, [single] = plan_folds(SAMPLES, study), plan_folds(SAMPLES, study_of(folds={"split": "7:1:2"}))
    assert all(np.array_equal(plan.fold == 0, single.fold == 0) for plan in plans)
    validated = [set(SAMPLES["patient"][plan.fold == 1]) for plan in plans]
    assert [len(one) for one in validated] == [10] * 5 and len(set.union(*validated)) == 50
    assert len(plan_searches(study, plans)) == 5
