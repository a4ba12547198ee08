"""Each method's learning curve, with the curves that other patients and other trainings might have given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.statistics.intervals import Interval
from orchestrator.evaluation.statistics.power_law import PowerLaws, fit_power_laws
from orchestrator.evaluation.statistics.resampling import Estimate
from orchestrator.evaluation.statistics.significance import LEAST_FOR_TRAINING
from orchestrator.hashing import seed_from

TWICE = 2.0  # the farthest fraction that a curve is trusted to
MOST_DRAWS = 2000
LIMITS = (0.025, 0.975)
WITH_TRAINING = (1 + LEAST_FOR_TRAINING) ** 0.5  # the least that training multiplies the patients' error by


@dataclass(frozen=True, eq=False)
class Goal:
    """The baseline's score that a curve is to reach."""

    score: np.ndarray  # just one
    drawn: np.ndarray  # one for each bootstrap draw


@dataclass(frozen=True, eq=False)
class LearningCurve:
    fractions: np.ndarray
    fitted: PowerLaws  # one curve
    drawn: PowerLaws  # one for each bootstrap draw, which all methods share
    patient_noise: float  # the standard errors of a score with all labels that the fractions do not share
    training_noise: float
    widening: tuple[float, float]  # below and above: how much farther the scores' own intervals reach than their draws

    def band(self, fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        fitted, (low, high) = self.fitted.at(fractions)[:, 0], np.quantile(self.drawn.at(fractions), LIMITS, axis=1)
        return fitted, np.clip(low - self.widening[0], 0, fitted), np.clip(high + self.widening[1], fitted, 1)

    def gain(self) -> Interval:
        """From all the labels to twice as many."""
        return _interval(_gain(self.fitted), _gain(self.drawn))

    @property
    def at_largest(self) -> Goal:
        return Goal(self.fitted.at(self.fractions[-1]), self.drawn.at(self.fractions[-1]))

    def fraction_to_match(self, goal: Goal, margin: float) -> Interval:
        """Where this curve comes within the margin of the goal; 0 to infinity."""
        return _interval(self.fitted.reaching(goal.score - margin), self.drawn.reaching(goal.drawn - margin))

    def lead_with_twice(self, goal: Goal) -> Interval:
        return _interval(self.fitted.at(TWICE) - goal.score, self.drawn.at(TWICE) - goal.drawn)

    def gain_width_with(self, fractions: np.ndarray, times_the_repeats: float) -> float:
        """The width of the gain's interval in another study of these patients, if this curve is the true one."""
        generator = np.random.default_rng(0)
        noise = np.hypot(self.patient_noise, self.training_noise / np.sqrt(times_the_repeats))
        scores = self.fitted.at(fractions) + noise * _scatter(fractions, MOST_DRAWS, generator)
        low, high = np.quantile(_gain(fit_power_laws(fractions, scores, noise, generator.random(MOST_DRAWS))), LIMITS)
        return float(high - low)


def learning_curves(scored: Scored, metric: str) -> dict[str, LearningCurve]:
    """Of the methods that have finished, with a score and an interval at two fractions or more."""
    results, curves = scored.results, {}
    for method in results.methods:
        arms = sorted((arm for arm in results.arms if arm.method == method), key=lambda arm: arm.fraction)
        estimates = [scored.scores[arm][metric] for arm in arms]
        if len(arms) > 1 and all(one.draws is not None and np.isfinite(one.ci_low) for one in estimates):
            fractions = np.array([arm.fraction for arm in arms])
            curves[method] = fit_curve(fractions, estimates, seed_from(results.seed, method))
    return curves


def fit_curve(fractions: np.ndarray, estimates: Sequence[Estimate], seed: int) -> LearningCurve:
    """Each draw refits the curve to its own scores, moved by one resampling of the patients and one of the fits."""
    scores, generator = np.array([[one.value] for one in estimates]), np.random.default_rng(seed)
    patients = _luck_of_patients(estimates)
    count = patients.shape[1]

    patient_noise, noise = _noise(fractions, estimates)
    fitted = fit_power_laws(fractions, scores, noise, 0.5)
    # Scores that stray farther from the curve than their noise explains are noisier than they seemed.
    misfit = (fractions @ (scores - fitted.at(fractions)) ** 2).item() / max(len(fractions) - 2, 1)
    noise = max(noise, np.sqrt(misfit))
    training_noise = np.sqrt(noise**2 - patient_noise**2)

    training = training_noise * _scatter(fractions, count, generator)
    training += (WITH_TRAINING - 1) * patients.mean(axis=0)
    levels = np.mean([one.repeats for one in estimates], axis=0)
    if len(levels := levels[np.isfinite(levels)]) > 1:
        training += np.std(levels, ddof=1) / np.sqrt(len(levels)) * generator.normal(size=count)
    drawn = fit_power_laws(fractions, fitted.at(fractions) + patients + training, noise, generator.random(count))

    low, high = scores[:, 0] + np.quantile(patients, LIMITS, axis=1)
    below, above = low - [one.ci_low for one in estimates], [one.ci_high for one in estimates] - high
    widening = max(float(below.mean()), 0.0), max(float(above.mean()), 0.0)
    return LearningCurve(fractions, fitted, drawn, patient_noise, float(training_noise), widening)


def measured_goal(baseline: Estimate, other: Estimate, seed: int) -> Goal:
    """Of a baseline with one fraction, and so no curve. It takes all the training noise in its lead over `other`."""
    patient_noise, noise = _noise(np.ones(2), [baseline, other])
    [patients] = _luck_of_patients([baseline])
    training = np.sqrt(2 * (noise**2 - patient_noise**2)) * np.random.default_rng(seed).normal(size=len(patients))
    return Goal(np.array([baseline.value]), np.minimum(baseline.value + WITH_TRAINING * patients + training, 1))


def _luck_of_patients(estimates: Sequence[Estimate]) -> np.ndarray:
    draws = np.array([np.asarray(one.draws, float)[:MOST_DRAWS] for one in estimates])
    return np.nan_to_num(draws - np.nanmean(draws, axis=1, keepdims=True))


def _noise(fractions: np.ndarray, estimates: Sequence[Estimate]) -> tuple[float, float]:
    """The standard error that the scores do not share: from the patients alone, and with training."""
    folds = np.array([one.folds for one in estimates])
    folds = folds[:, np.isfinite(folds).all(axis=0)]
    patient_noise = _unshared_spread(fractions, _luck_of_patients(estimates))
    # The folds' disagreement holds their patients' noise too, which must not count twice.
    between_folds = _unshared_spread(fractions, folds) / np.sqrt(max(folds.shape[1], 1))
    return patient_noise, max(between_folds, patient_noise * WITH_TRAINING)


def _unshared_spread(fractions: np.ndarray, scores: np.ndarray) -> float:
    """The SD with all labels that is left once each row's and each column's own level is taken out."""
    if (freedom := (len(fractions) - 1) * (scores.shape[1] - 1)) < 1:
        return 0.0
    centred = scores - scores.mean(axis=1, keepdims=True)
    residuals = centred - fractions @ centred / fractions.sum()
    return float(np.sqrt((fractions @ residuals**2).sum() / freedom))


def _scatter(fractions: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    return generator.normal(size=(len(fractions), count)) / np.sqrt(fractions)[:, None]


def _gain(curves: PowerLaws) -> np.ndarray:
    return curves.at(TWICE) - curves.at(1.0)


def _interval(fitted: np.ndarray, drawn: np.ndarray) -> Interval:
    value, (low, high) = fitted.item(), np.quantile(drawn, LIMITS, method="nearest")  # no arithmetic on infinities
    return Interval(value, min(float(low), value), max(float(high), value))
