import numpy as np
import pandas as pd

from data_prep.audit.findings import audit
from data_prep.owned_folder import OwnedFolder
from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.report.review import write_audit, write_review
from orchestrator.study.report_settings import ReportSettings
from tests.data_prep.making import image_rows, picture, prepared


def test_pairs_and_hard_cases_are_shown_with_ids_as_text_and_a_users_notes_stay(tmp_path):
    picture(0).crop((4, 3, 60, 44)).save(tmp_path / "=1+1.jpg")
    cohort = prepared(tmp_path, [*image_rows(tmp_path), {"path": "=1+1.jpg", "patient": "<b>", "label": "a"}])
    files, page = OwnedFolder(tmp_path / "run"), tmp_path / "run/review.html"
    write_audit(files, cohort, audit(cohort).pairs)
    [pair] = pd.read_csv(tmp_path / "run/audit.csv").to_dict("records")
    assert (pair["finding"], pair["sample_a"], pair["sample_b"], pair["unit_b"]) == (
        "near_copies",
        "'=1+1",
        "s0",
        "<b>",
    )
    assert (page.read_text().count("<img"), "&lt;b&gt;" in page.read_text(), "<b>" in page.read_text()) == (
        2,
        True,
        False,
    )

    cases = Cases.in_order(cohort.samples.assign(repeat=0, outer=0), ["a", "b"], "a")
    always_a = Arm("m", 1.0, np.tile([0.9, 0.1], (7, 1)))
    results = Results(cases, [always_a], "m", pd.DataFrame(), ReportSettings())
    write_review(files, cohort, results)
    write_audit(files, cohort, audit(cohort).pairs)
    assert (page.read_text().count("<img"), page.read_text().count("labelled “b”")) == (5, 3)

    page.write_text("my notes")
    write_review(files, cohort, results)
    assert page.read_text() == "my notes"
