"""Error rates in synthetic studies whose learners are really retrained. Run as a module, it prints docs/statistics.md's.

Its argument is the number of studies in each row.
"""


import numpy as np
import pandas as pd

from orchestrator.evaluation.statistics.resampling import Bootstrap, t_test
from orchestrator.evaluation.statistics.significance import ALPHA, compare, of_other_readers, one_model_range
from tests.orchestrator.evaluation.retraining import Design, Learner, Study, signal_for

METRICS = ("auroc", "auprc", "accuracy", "f1_weighted", "balanced_accuracy", "f1_macro")
DRAWS = 200
STEADY, ERRATIC = Learner(slice(10), 0.3), Learner(slice(10), 0.5, bad_seeds=0.8)
# The signal, and two learners. In all but the last they are equally good.
RIVALS = {
    "two seeds": (signal_for(0.88, 10), ERRATIC, ERRATIC),
    "other features": (signal_for(0.88, 80), Learner(slice(40)), Learner(slice(40, 80))),
    "a true lead": (signal_for(0.88, 18), Learner(slice(18), 0.2), Learner(slice(13), 0.2)),
}


def coverage(studies, design, auroc, learner=STEADY, seed=0):
    """By metric: the truth, the bias, and how often the interval holds the tested models' true score, and the range a final model's."""
    generator, rows = np.random.default_rng(seed), []
    for number in range(studies):
        study = Study(generator, design, signal_for(auroc, learner.features.stop))
        arm, models = study.cross_validate(learner)
        bootstrap = Bootstrap(study.cases, DRAWS, number)
        [found], truth = bootstrap.estimate([arm]), study.truth(models, study.cases.fold_shares)
        final = study.truth([study.train(learner)])
        for name in METRICS:
            one, (low, high) = found[name], one_model_range(bootstrap, name, found[name])
            held = one.ci_low <= truth[name] <= one.ci_high, low <= final[name] <= high
            rows.append((name, truth[name], one.value - truth[name], *held))
    return (
        pd.DataFrame(rows, columns=["metric", "truth", "bias", "interval", "range"])
        .groupby("metric", sort=False)
        .mean()
    )


def verdicts(studies, design, rivals, seed=0):
    """By metric: the mean difference, the mean detectable one, and how often a difference is declared."""
    generator, (signal, *learners), rows = np.random.default_rng(seed), RIVALS[rivals], []
    for number in range(studies):
        study = Study(generator, design, signal)
        bootstrap = Bootstrap(study.cases, DRAWS, number)
        first, second = bootstrap.estimate([study.cross_validate(learner)[0] for learner in learners])
        rows += [{"metric": name} | compare(bootstrap, first[name], second[name]) for name in METRICS]
    found = pd.DataFrame(rows).assign(declared=lambda rows: rows["p"] <= ALPHA)
    return found.groupby("metric", sort=False)[["difference", "detectable", "declared"]].mean()


def reader_verdicts(studies, readers, seed=0):
    """How often a model differs from readers who are as good on average (0.8), with an SD of 0.04 between them."""
    generator, declared = np.random.default_rng(seed), []
    cases = Study(generator, Design(patients=250), np.ones(1)).cases
    bootstrap = Bootstrap(cases.pooled, DRAWS, seed)
    for _ in range(studies):
        skills = np.r_[0.8, generator.normal(0.8, 0.04, readers)]
        luck = np.where(
            generator.random((readers + 1, 250)) < 0.6, generator.random(250), generator.random((readers + 1, 250))
        )
        right = luck < skills[:, None]
        leads = right[0] - np.vstack([right[1:], right[1:].mean(0)])
        *each, pooled = bootstrap.statistic(
            lambda rows, w, leads=leads: dict(enumerate(leads[:, rows] @ w / w.sum(0)))
        ).values()
        total = of_other_readers(bootstrap, pooled, each, np.ones(readers))
        declared.append(t_test(pooled.value, total.error, total.freedom)["p"] <= ALPHA)
    return np.mean(declared)
