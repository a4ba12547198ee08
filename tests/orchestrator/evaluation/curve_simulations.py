"""Learning curves of linear classifiers that are really retrained. As a module: docs/label-efficiency.md's table."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

from orchestrator.evaluation.cases import Cases
from orchestrator.evaluation.curves.learning import fit_curve, measured_goal
from orchestrator.evaluation.statistics.resampling import Bootstrap

FOLDS, ILL_SHARE = 5, 1 / 3
PAPER, WIDE = (0.6, 0.8, 1.0), (0.2, 0.4, 0.6, 0.8, 1.0)
STEEP = {"features": 1500, "gap": 2.6, "jitters": (0.05, 0.05)}


def trained(generator, ill_mean, well_mean, jitter):
    """The difference of the class means, with noise for the seed."""
    return ill_mean - well_mean + jitter * generator.normal(size=ill_mean.shape)


def true_auroc(patients, features, gap, jitter):
    """The mean over training sets of this size. The classes lie `gap` apart along the first feature."""
    generator = np.random.default_rng(0)
    spread = np.sqrt(1 / (patients * ILL_SHARE * (1 - ILL_SHARE)) + jitter**2)
    weights = spread * generator.normal(size=(4000, features))
    weights[:, 0] += gap
    return ndtr(gap * weights[:, 0] / np.linalg.norm(weights, axis=1) / 2**0.5).mean()


def simulated_curves(generator, patients, fractions, repeats, features, gap, jitters):
    """For each jitter, on one cohort: its curve, and its score at the largest fraction."""
    ill = np.arange(patients) < patients * ILL_SHARE
    points = generator.normal(size=(patients, features))
    points[ill, 0] += gap
    rows, margins = [], np.empty((len(jitters), len(fractions), repeats, patients))
    for repeat in range(repeats):
        outer = np.empty(patients, int)
        outer[np.lexsort([generator.random(patients), ill])] = np.arange(patients) % FOLDS
        lots = pd.Series(generator.random(patients)).groupby([outer, ill]).rank(pct=True).to_numpy()
        for method, place, fold in np.ndindex(len(jitters), len(fractions), FOLDS):
            train = (outer != fold) & (lots <= fractions[place] + 0.01)
            weights = trained(generator, points[train & ill].mean(0), points[train & ~ill].mean(0), jitters[method])
            margins[method, place, repeat, outer == fold] = points[outer == fold] @ weights / np.linalg.norm(weights)
        ids, labels = np.arange(patients), np.where(ill, "ill", "well")
        rows.append(pd.DataFrame({"repeat": repeat, "outer": outer, "sample": ids, "patient": ids, "label": labels}))
    cases = Cases.in_order(pd.concat(rows), ["ill", "well"], "ill")
    bootstrap, curves = Bootstrap(cases, 200, int(generator.integers(2**31))), []
    for its in margins[:, :, cases.rows["repeat"], cases.rows["sample"]]:
        arms = [cases.arm("", 1.0, softmax(np.stack([one, -one], axis=1), axis=1)) for one in its]
        estimates = [one["auroc"] for one in bootstrap.estimate(arms)]
        curves.append((fit_curve(np.array(fractions), estimates, int(generator.integers(2**31))), estimates[-1]))
    return curves


def coverage(studies, patients=400, fractions=PAPER, repeats=1, features=100, gap=2.0, jitters=(0.15, 0.1)):
    """How often each interval of the second method holds its true value. The first is the baseline."""
    generator, training = np.random.default_rng(1), patients * (1 - 1 / FOLDS)
    along = np.geomspace(0.125, 8, 25)
    truth = np.array([true_auroc(training * fraction, features, gap, jitters[1]) for fraction in along])
    once, twice = np.interp([1, 2], along, truth)
    match = np.interp(true_auroc(training, features, gap, jitters[0]), truth, along)
    held = []
    for number in range(studies):
        curves = simulated_curves(generator, patients, fractions, repeats, features, gap, jitters)
        (baseline, curve), scores = zip(*curves, strict=True)
        _, low, high = curve.band(np.array([1.0, 2.0]))
        gain, needed = curve.gain(), curve.fraction_to_match(baseline.at_largest, 0.0)
        alone = curve.fraction_to_match(measured_goal(*scores, number), 0.0)
        held.append(
            {
                "band at 100%": low[0] <= once <= high[0],
                "band at 200%": low[1] <= twice <= high[1],
                "gain": gain.ci_low <= twice - once <= gain.ci_high,
                "labels to match": needed.ci_low <= match <= needed.ci_high,
                "one baseline score": alone.ci_low <= match <= alone.ci_high,
                "width of the gain's interval": gain.ci_high - gain.ci_low,
                "foreseen for 20 to 100%, 3 repeats": curve.gain_width_with(np.array(WIDE), 3 / repeats),
            }
        )
    return pd.DataFrame(held).mean(), {"AUROC": once, "gain": twice - once, "match": match}


DESIGNS = {
    "400 patients, 1 repeat": {"studies": 300},
    "400 patients, 3 repeats": {"studies": 300, "repeats": 3},
    "150 patients, 1 repeat": {"studies": 300, "patients": 150},
    "steep": {"studies": 300, **STEEP},
    "steep, from 20%": {"studies": 300, "fractions": (0.2, 0.5, 1.0), **STEEP},
    "the study foreseen, for its width alone": {"studies": 30, "repeats": 3, "fractions": WIDE},
}

if __name__ == "__main__":
    for name, design in DESIGNS.items():
        found, truth = coverage(**design)
        print(name, pd.Series(truth).round(3).to_dict(), found.round(3).to_dict(), sep="\n  ", flush=True)
