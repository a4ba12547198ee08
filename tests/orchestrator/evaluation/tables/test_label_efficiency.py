import numpy as np
import pytest

from orchestrator.evaluation.cases import Arm
from tests.orchestrator.evaluation.shortcuts import tables_of
from tests.orchestrator.evaluation.synthetic import cases_and_arm, probabilities


def test_labels_needed_asks_for_evidence_at_every_larger_fraction():
    generator = np.random.default_rng(0)
    cases, _ = cases_and_arm(generator, patients=150)
    skills = {"base": (0, 0, 1), "strong": (0, 4, 4), "lucky": (4, 0, 4), "alike": (1, 1, 1)}
    arms = [
        Arm(name, fraction, probabilities(generator, cases.rows, skill=skill))
        for name, each in skills.items()
        for fraction, skill in zip((0.6, 0.8, 1.0), each, strict=True)
    ]
    needed = tables_of(cases, arms)["labels_needed"].query("metric == 'auroc'")
    assert needed["smallest_fraction"].tolist() == pytest.approx([1.0, 0.8, 1.0, np.nan], nan_ok=True)
