import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.hardest_cases import hardest_cases
from orchestrator.study.report_settings import ReportSettings


def test_a_case_is_listed_only_if_every_method_is_confidently_wrong_over_the_repeats():
    rows = pd.DataFrame({"sample": list("wxyz") * 2, "label": list("aaab") * 2, "repeat": [0] * 4 + [1] * 4})
    cases = Cases.in_order(rows.assign(outer=0, patient=rows["sample"]), ["a", "b"], "a")
    of_a = {"one": [0.1, 0.1, 0.1, 0.95] * 2, "two": [0.15, 0.4, 0.1, 0.99, 0.15, 0.4, 0.9, 0.99]}
    arms = [Arm(name, 1.0, np.column_stack([p, 1 - np.array(p)])) for name, p in of_a.items()]
    table = hardest_cases(Results(cases, arms, "one", pd.DataFrame(), ReportSettings()))
    assert table.round(2).to_numpy().tolist() == [["z", "b", "a", 0.95], ["w", "a", "b", 0.85]]
