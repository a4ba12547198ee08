"""Error rates in seeded simulations. Run as a module, it prints the figures in docs/statistics.md."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from orchestrator.evaluation.cases import Arm
from orchestrator.evaluation.statistics.resampling import Bootstrap, fold_values, permutation_tests
from orchestrator.evaluation.statistics.significance import corrected_t_test
from tests.orchestrator.evaluation.synthetic import TWO, cases_and_arm, probabilities, shared_noise

METRICS = ("auroc", "auprc", "accuracy", "f1_weighted")


def coverage(studies, skill=1.5, classes=TWO, **design):
    """How often each 95% interval holds the score that the same model has on 50,000 patients."""
    generator = np.random.default_rng(0)
    truth = fold_values(*cases_and_arm(generator, skill, classes, patients=50_000, folds=1), "overall")
    covered = []
    for seed in range(studies):
        cases, arm = cases_and_arm(generator, skill, classes, **design)
        (estimates,) = Bootstrap(cases, 300, seed).estimate([arm])
        covered.append({name: estimates[name].ci_low <= truth[name][0] <= estimates[name].ci_high for name in METRICS})
    return pd.DataFrame(covered).mean()


def permutation_rejections(studies, **design):
    """Two equally good methods whose errors are correlated with each other and within a patient."""
    generator, p = np.random.default_rng(1), []
    for seed in range(studies):
        cases, _ = cases_and_arm(generator, **design)
        noise = shared_noise(generator, cases.rows, 2)
        pair = tuple(Arm("", 1.0, probabilities(generator, cases.rows, noise=noise)) for _ in range(2))
        p += permutation_tests(cases, [pair], 199, seed, METRICS)
    return (pd.DataFrame(p) <= 0.05).mean()


def seed_rejections(studies, **design):
    """One linear classifier trained twice on each fold, with noise in its weights."""
    generator, p = np.random.default_rng(2), []
    for seed in range(studies):
        cases, _ = cases_and_arm(generator, **design)
        features = shared_noise(generator, cases.rows, 12) + 0.5 * (cases.labels == 0)[:, None]
        pair = tuple(Arm("", 1.0, _trained(generator, cases, features)) for _ in range(2))
        first, second = (fold_values(cases, arm, "overall")["auroc"] for arm in pair)
        corrected = corrected_t_test(first - second, 1 / (len(first) - 1))["p"]
        permuted = permutation_tests(cases, [pair], 199, seed, ["auroc"])[0]["auroc"]
        p.append({"corrected t-test": corrected, "permutation test": permuted})
    return (pd.DataFrame(p) <= 0.05).mean()


def _trained(generator, cases, features):
    margins = np.empty(len(features))
    for rows in cases.folds.values():
        train, labels = np.delete(features, rows, 0), np.delete(cases.labels, rows)
        weights = train[labels == 0].mean(0) - train[labels == 1].mean(0) + generator.normal(0, 0.5, train.shape[1])
        margins[rows] = (features[rows] - train.mean(0)) @ weights
    return softmax(np.stack([margins, -margins], axis=1) / 2, axis=1)


if __name__ == "__main__":
    designs = {  # with two classes, AUROC is the normal distribution function of the skill
        "200 patients, 5 folds, AUROC 0.76": {"patients": 200, "skill": 0.7},
        "200 patients, 5 folds, AUROC 0.93": {"patients": 200},
        "200 patients, 5 folds, AUROC 0.996": {"patients": 200, "skill": 2.66},
        "200 patients, 5 folds, 3 classes": {"patients": 200, "classes": ("a", "b", "c")},
        "60 patients, 5 folds": {"patients": 60},
        "100 patients, one test set": {"patients": 100, "folds": 1},
    }
    print(pd.DataFrame({name: coverage(1000, **design) for name, design in designs.items()}).T)
    print("Equal methods called different:", permutation_rejections(1000, patients=200).to_dict())
    print("Two seeds called different:", seed_rejections(1000, patients=200).to_dict())
