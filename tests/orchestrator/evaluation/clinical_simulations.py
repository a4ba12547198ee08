"""How often the clinical intervals hold the truth: `python -m tests.orchestrator.evaluation.clinical_simulations`.

Each patient has two samples that share most of their risk. The model's probabilities are the true risks.
"""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from orchestrator.evaluation.cases import Cases, Results
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.statistics.decision import fit_decision
from orchestrator.evaluation.tables.calibration import calibration_tables
from orchestrator.evaluation.tables.decision_curve import decision_curve
from orchestrator.evaluation.tables.subgroups import subgroup_tables
from orchestrator.study.report_settings import ReportSettings

PREVALENCE, TARGET = 0.1, 0.9
DESIGNS = {"25 positives": (60, -2.1, 2.0), "130 positives": (200, -1.2, 2.0), "near perfect": (200, -3.0, 6.0)}


def draw(generator, patients, centre, spread):
    """Whether each sample is positive, and its risk. Half of the patients draw one outcome for both samples."""
    own = 0.8**0.5 * generator.normal(size=(patients, 1)) + 0.2**0.5 * generator.normal(size=(patients, 2))
    risks, luck = expit(centre + spread * own), generator.random((patients, 2))
    luck = np.where(generator.random((patients, 1)) < 0.5, luck[:, :1], luck)
    return (luck < risks).ravel(), risks.ravel()


def truths(design):
    truth, risks = draw(np.random.default_rng(0), 200_000, *design[1:])
    hit, alarm = (risks[truth] >= 0.5).mean(), (risks[~truth] >= 0.5).mean()
    values = {"calibration_slope": 1.0, "calibration_intercept": 0.0}
    values["ppv"] = hit * PREVALENCE / (hit * PREVALENCE + alarm * (1 - PREVALENCE))
    values["npv"] = 1 / (1 + (1 - hit) * PREVALENCE / ((1 - alarm) * (1 - PREVALENCE)))
    for t in (0.1, 0.5, 0.8):
        values[f"net benefit at {t}"] = np.mean((risks >= t) * (truth - ~truth * t / (1 - t)))
    gaps = {f"{column} gap in {metric}": 0.0 for column in ("site", "side") for metric in ("auroc", "sensitivity")}
    return values | gaps, roc_auc_score(truth, risks)


def intervals(generator, design):
    """The groups by site hold different patients, and those by side the same ones."""
    truth, risks = draw(generator, *design)
    number = np.arange(len(truth))
    rows = pd.DataFrame({"repeat": 0, "outer": 0, "sample": number, "patient": number // 2})
    rows = rows.assign(label=np.where(truth, "ill", "well"), site=number // 2 % 3 == 0, side=number % 2)
    cases = Cases.in_order(rows, ["ill", "well"], "ill")
    arm = cases.arm("model", 1.0, np.stack([risks, 1 - risks], axis=1))
    settings = ReportSettings(resamples=200, prevalence=PREVALENCE, subgroups=["site", "side"])
    scored = Scored.of(Results(cases, [arm], "model", rows.set_index("sample"), settings))
    curve, gaps = decision_curve(cases, arm, 0), subgroup_tables(scored)["subgroup_differences"]
    curve["metric"] = "net benefit at " + curve["threshold"].astype(str)
    gaps["metric"] = gaps["column"] + " gap in " + gaps["metric"]
    return pd.concat([*calibration_tables(scored).values(), curve, gaps]).set_index("metric")[["ci_low", "ci_high"]]


def coverage(design, studies):
    generator, true = np.random.default_rng(1), pd.Series(truths(design)[0])
    found = pd.concat(intervals(generator, design).loc[true.index] for _ in range(studies)).dropna()
    aim = true[found.index]
    return ((found["ci_low"] <= aim) & (aim <= found["ci_high"])).groupby(level=0, sort=False).mean()


def sensitivity_reached(design, studies):
    """The mean sensitivity, on new patients, of thresholds that were aimed at `TARGET`."""
    generator = np.random.default_rng(2)
    truth, risks = draw(generator, 20_000, *design[1:])
    reached = []
    for _ in range(studies):
        labels, inner = draw(generator, *design)
        decision = fit_decision(labels.astype(int), np.stack([1 - inner, inner], axis=1), 1, TARGET)
        reached.append(np.mean(risks[truth] >= decision.threshold))
    return float(np.mean(reached))


def main(studies=400):
    columns = {}
    for name, design in DESIGNS.items():
        extras = {
            "true AUROC": truths(design)[1],
            f"sensitivity aimed at {TARGET}": sensitivity_reached(design, studies),
        }
        columns[name] = pd.concat([coverage(design, studies), pd.Series(extras)])
    print(f"Coverage of 95% intervals in {studies} studies\n{pd.DataFrame(columns).round(3)}")


if __name__ == "__main__":
    main()
