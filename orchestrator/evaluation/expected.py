"""What to expect of one model that is saved, which is more than the interval of its method's mean score."""

from typing import Any

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.scored import estimate_rows
from orchestrator.evaluation.statistics.resampling import Bootstrap
from orchestrator.evaluation.statistics.significance import one_model_range

AT_THRESHOLD = "_at_threshold"
DECIDED = ("sensitivity", "specificity", "accuracy", "balanced_accuracy", "f1_weighted", "f1_macro")


def expected_scores(results: Results, method: str, fraction: float) -> list[dict[str, Any]]:
    """The summary's rows with `model_low` and `model_high`, then such as `sensitivity_at_threshold`.

    Those are what each fold's own tuned threshold gave. The saved threshold was tuned on these very predictions, so
    applying it to them would flatter it.
    """
    cases, arm = results.cases, results.arm(method, fraction)
    assert arm is not None
    bootstrap = Bootstrap(cases, results.settings.resamples, results.seed)
    shown = [("", bootstrap.estimate([arm])[0])]
    if arm.decided and arm.decided.thresholds:
        [decided] = bootstrap.estimate([arm.decided], "none")
        shown.append((AT_THRESHOLD, {name: decided[name] for name in DECIDED}))
    rows = []
    for ending, estimates in shown:
        for row in estimate_rows(cases, arm, estimates):
            low, high = one_model_range(bootstrap, row["metric"], estimates[row["metric"]])
            rows.append(row | {"metric": row["metric"] + ending, "model_low": low, "model_high": high})
    return rows
