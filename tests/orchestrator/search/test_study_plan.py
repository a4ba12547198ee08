import numpy as np
import pytest

from orchestrator.observer import Observer
from orchestrator.search.study_plan import StudyPlan
from orchestrator.study.reading import build_study
from tests.data_prep.audit.copying import memorised, plant
from tests.data_prep.making import picture


@pytest.mark.slow
def test_copies_under_new_ids_with_random_labels_score_chance_unless_ignored(tmp_path):
    pictures = [picture(seed).resize((192, 144)) for seed in range(30)]
    study, families = plant(pictures, tmp_path, np.random.default_rng(0))
    aurocs, split = memorised(study, families, "group", draws=10)
    assert (split, aurocs.mean()) == (0, pytest.approx(0.5, abs=0.1))
    aurocs, split = memorised(study, families, "ignore", draws=2)
    assert split > 25
    assert aurocs.min() > 0.75

    plan = StudyPlan.of(build_study(study))
    cohort = plan.prepare(tmp_path / "prepared", Observer())
    family = cohort.samples["sample"].map(families)
    for search in plan.audited(cohort).searches:
        assert set(family[search.refit.train]).isdisjoint(family[search.refit.held_out[str(search.outer)]])
