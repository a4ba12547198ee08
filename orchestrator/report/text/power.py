"""What a study will be able to show, in words."""

import numpy as np

from orchestrator.evaluation.cases import Cases
from orchestrator.evaluation.statistics.power import ASSUMED_AUROC, detectable_auroc

WORTH_QUOTING = (3, 5, 10)  # repeats


def power_text(cases: Cases, repeats: int, *, redrawn: bool) -> str:
    """`cases` are one repeat's."""
    now = detectable_auroc(cases, repeats, redrawn=redrawn)
    more = [f"{detectable_auroc(cases, n, redrawn=redrawn):.3f} with {n}" for n in WORTH_QUOTING if n > repeats]
    bought = f"{more[0]} `folds.repeats`" + "".join(f", {each}" for each in more[1:]) if more else ""
    rough = f"That is rough: it assumes AUROCs near {ASSUMED_AUROC}. Halving it takes four times the patients."
    if np.isnan(now):
        untested = "Power: each method is trained once, so no difference can be tested."
        return f"{untested} A true difference in AUROC would be found from about {bought}. {rough}"
    found = f"Power: a true difference in AUROC of about {now:.3f} would be found four times in five"
    return f"{found}{f'; {bought}' if bought else ''}. {rough}"
