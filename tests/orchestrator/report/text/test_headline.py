import numpy as np
import pytest

from orchestrator.report.text.headline import headline
from tests.orchestrator.evaluation.shortcuts import analysis_of, arms_with_skills


@pytest.mark.parametrize(
    ("skills", "words"),
    [
        ((0, 3), "over the baseline “a” is 0."),
        ((3, 0), "over the next best, “b”, is 0."),
        ((1.5, 1.5), "could be chance"),
    ],
)
def test_the_headline_names_the_winner_and_how_sure_it_is(skills, words):
    text = headline(analysis_of(*arms_with_skills(*skills)))
    assert words in text
    assert ("more than chance" in text) == (skills[0] != skills[1]) == ("CI -" not in text)


def test_one_test_set_speaks_only_for_the_fitted_models():
    assert "for these fitted models only" in headline(analysis_of(*arms_with_skills(0.5, 3, folds=1)))


def test_a_fold_without_a_class_is_mentioned():
    cases, (arm,) = arms_with_skills(1.5)
    rows = np.flatnonzero((cases.rows["outer"] > 0) | (cases.labels == 1))
    assert "undefined in 1 of 5 folds" in headline(analysis_of(cases.take(rows), [arm.take(rows)]))
