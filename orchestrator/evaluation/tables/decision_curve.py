"""The net benefit of acting on each method's probabilities, beside that of acting on everyone."""

import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases
from orchestrator.evaluation.curves.roc import detected_classes
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.statistics.utility import net_benefit

THRESHOLDS = (0.01, 0.02, *(step / 20 for step in range(1, 19)))


def decision_curve_tables(scored: Scored) -> Tables:
    cases = scored.results.cases
    curves = [decision_curve(cases, arm, c) for c in detected_classes(cases) for arm in scored.results.leading_arms]
    return {"decision_curve": pd.concat(curves, ignore_index=True)} if curves else {}


def decision_curve(cases: Cases, arm: Arm, c: int) -> pd.DataFrame:
    """A threshold is a risk, so the calibrated probabilities are used where there are any."""
    truth, risks = cases.labels == c, (arm.decided or arm).probabilities[:, c]
    which = {"method": arm.method, "fraction": arm.fraction, "class": cases.classes[c]}
    return pd.DataFrame(
        which
        | {"probabilities": "calibrated" if arm.decided else "raw", "threshold": threshold}
        | net_benefit(truth, risks >= threshold, threshold, cases.units)._asdict()
        | {"treat_all": (truth.mean() - threshold) / (1 - threshold)}
        for threshold in THRESHOLDS
    )
