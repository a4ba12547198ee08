import pandas as pd

from orchestrator.report.text.caveats import caveats
from orchestrator.study.report_settings import ReportSettings
from tests.orchestrator.evaluation.shortcuts import analysis_of, arms_with_skills


def test_what_was_asked_for_and_cannot_be_shown_is_mentioned():
    cases, arms = arms_with_skills(1.5)
    samples = cases.rows.set_index("sample").assign(site="north", record=lambda rows: rows["patient"])
    answers = pd.DataFrame({"sample": ["elsewhere"], "reader": "R1", "group": "", "answer": 0})
    asked = ReportSettings(resamples=100, subgroups=["Site", "record"])
    assert caveats(analysis_of(cases, arms, samples=samples, settings=asked, answers=answers))[-2:] == [
        "No subgroups are shown for “record”: no value is shared by 10 patients.",
        "The readers are not shown: none of them answered a held-out sample.",
    ]
