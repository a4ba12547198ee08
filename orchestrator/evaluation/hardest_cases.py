"""The held-out samples that every method gets confidently wrong, which is where wrong labels gather."""

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Results

CONFIDENT = 0.8  # the least probability of a wrong class, on average over the repeats


def hardest_cases(results: Results) -> pd.DataFrame:
    """The worst first: sample, label, `called` (the methods' choice), and `confidence`, that of the least sure."""
    cases, names = results.cases, results.cases.rows["sample"].to_numpy()
    by_arm = [pd.DataFrame(arm.probabilities).groupby(names).mean() for arm in results.leading_arms]
    labels = pd.Series(cases.labels).groupby(names).first()
    wrong = np.stack(by_arm) * (labels.to_numpy()[:, None] != np.arange(len(cases.classes)))
    table = pd.DataFrame(
        {
            "sample": labels.index,
            "label": np.array(cases.classes)[labels],
            "called": np.array(cases.classes)[wrong.mean(axis=0).argmax(axis=1)],
            "confidence": wrong.max(axis=2).min(axis=0),
        }
    )
    return table[table["confidence"] >= CONFIDENT].sort_values("confidence", ascending=False, kind="stable")
