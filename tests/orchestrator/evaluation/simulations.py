"""Error rates in synthetic studies whose learners are really retrained. Each study is seeded by its number.

Run as a module, with the number of studies for each row, it prints the figures in docs/statistics.md.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd

from orchestrator.evaluation.statistics.resampling import Bootstrap, fold_values, t_test
from orchestrator.evaluation.statistics.significance import ALPHA, compare, of_other_readers, one_model_range
from tests.orchestrator.evaluation.retraining import Design, Learner, Study, signal_for
from tests.orchestrator.evaluation.synthetic import cases_and_arm

METRICS = ("auroc", "auprc", "accuracy", "f1_weighted", "balanced_accuracy", "f1_macro")
DRAWS = 200
FIRST_REPORTED = 200_000  # the methods were chosen on other seeds
STEADY, ERRATIC = Learner(slice(10), 0.3), Learner(slice(10), 0.5, bad_seeds=0.8)
# The signal, and two learners. In all but the last they are equally good.
RIVALS = {
    "two seeds": (signal_for(0.88, 10), ERRATIC, ERRATIC),
    "other features": (signal_for(0.88, 80), Learner(slice(40)), Learner(slice(40, 80))),
    "a true lead": (signal_for(0.88, 21), Learner(slice(21), 0.2), Learner(slice(15), 0.2)),
}


def _means(rows):
    return pd.DataFrame(rows).groupby("metric", sort=False).mean()


def coverage(studies, design, auroc, learner=STEADY):
    """By metric: how often the interval holds the tested models' true score, and the range a final model's."""
    rows = []
    for number in studies:
        study = Study(np.random.default_rng([1, number]), design, signal_for(auroc, learner.features.stop))
        arm, models = study.cross_validate(learner)
        bootstrap = Bootstrap(study.cases, DRAWS, number)
        [found], truth = bootstrap.estimate([arm]), study.truth(models, study.cases.fold_shares)
        final = study.truth([study.train(learner)])
        for name in METRICS:
            one, (low, high) = found[name], one_model_range(bootstrap, name, found[name])
            held = {"interval": one.ci_low <= truth[name] <= one.ci_high, "range": low <= final[name] <= high}
            rows.append({"metric": name, "truth": truth[name], "estimate": one.value, "mean": one.mean, **held})
    return _means(rows)


def three_class_coverage(studies):
    """Of a fixed model, whose true scores are those on 50,000 patients."""
    made, rows = partial(cases_and_arm, classes=("a", "b", "c")), []
    truth = fold_values(*made(np.random.default_rng(0), patients=50_000, folds=1), "overall")
    for number in studies:
        cases, arm = made(np.random.default_rng([1, number]), patients=200)
        [found] = Bootstrap(cases, DRAWS, number).estimate([arm])
        for name in METRICS:
            [true], one = truth[name], found[name]
            rows.append({"metric": name, "truth": true, "interval": one.ci_low <= true <= one.ci_high})
    return _means(rows)


def verdicts(studies, design, rivals):
    """By metric: the mean difference, the mean detectable one, and how often a difference is declared."""
    (signal, *learners), rows = RIVALS[rivals], []
    for number in studies:
        study = Study(np.random.default_rng([1, number]), design, signal)
        bootstrap = Bootstrap(study.cases, DRAWS, number)
        first, second = bootstrap.estimate([study.cross_validate(learner)[0] for learner in learners])
        for name in METRICS:
            test = compare(bootstrap, first[name], second[name])
            rows.append({"metric": name, "declared": test["p"] <= ALPHA, **test})
    return _means(rows)[["difference", "detectable", "declared"]]


def reader_verdicts(studies, readers):
    """How often a model differs from readers who are as accurate on average (0.8), with an SD of 0.04 between them."""
    cases, rows = Study(np.random.default_rng(0), Design(patients=250), np.ones(1)).cases.pooled, []
    bootstrap = Bootstrap(cases, DRAWS, 0)
    for number in studies:
        generator = np.random.default_rng([1, number])
        hardness, (is_shared, own) = generator.random(250), generator.random((2, readers + 1, 250))
        right = np.where(is_shared < 0.6, hardness, own) < np.r_[0.8, generator.normal(0.8, 0.04, readers)][:, None]
        leads = right[0] - np.vstack([right[1:], right[1:].mean(0)])
        *each, pooled = bootstrap.statistic(partial(_weighted_means, leads)).values()
        total = of_other_readers(bootstrap, pooled, each, np.ones(readers))
        rows.append({"metric": "accuracy", "declared": t_test(pooled.value, total.error, total.freedom)["p"] <= ALPHA})
    return _means(rows)


def _weighted_means(values, rows, weights):
    return dict(enumerate(values[:, rows] @ weights / weights.sum(0)))


TEN, THREE, UNEQUAL = (1,) * 10, (1,) * 3, (200, 100, 50, 30, 20)
SHARED = Design(repeats=5, test_set=True)
COVERAGE = {
    "guessing": (Design(40, folds=TEN), 0.5001, Learner(slice(10), fixed=True)),
    "25, weak": (Design(25, folds=TEN), 0.82),
    "25, 3 folds": (Design(25, folds=THREE), 0.9),
    "25, near-perfect": (Design(25), 0.997),
    "130, weak": (Design(), 0.78),
    "130, erratic, 3 folds": (Design(folds=THREE), 0.9, ERRATIC),
    "130, near-perfect": (Design(folds=TEN), 0.998),
    "unequal folds": (Design(60, folds=UNEQUAL), 0.9),
    "380, 10 and 10": (Design(folds=(380, 10, 10)), 0.9),
    "4 samples each, 3 repeats": (Design(60, 200, repeats=3, sides=4), 0.9),
    "one test set": (SHARED, 0.9, ERRATIC),
}
ROWS = {name: lambda studies, given=given: coverage(studies, *given) for name, given in COVERAGE.items()}
ROWS["three classes"] = three_class_coverage
DESIGNS = {f"{n} repeat(s)": Design(repeats=n) for n in (1, 3, 10)}
DESIGNS |= {"unequal folds": Design(folds=UNEQUAL, repeats=2, same_folds=True), "one test set": SHARED}
ROWS |= {
    f"{rivals}, {name}": partial(verdicts, design=one, rivals=rivals)
    for rivals in RIVALS
    for name, one in DESIGNS.items()
}
ROWS |= {f"{count} readers": partial(reader_verdicts, readers=count) for count in (2, 3, 7)}

if __name__ == "__main__":
    for name, simulate in ROWS.items():
        print(name, simulate(range(FIRST_REPORTED, FIRST_REPORTED + int(sys.argv[1]))).T.round(3), sep="\n", flush=True)
