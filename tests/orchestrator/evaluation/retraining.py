"""Synthetic studies whose learners are really trained on every fold, and whose models' true scores are known exactly.

Each class is a unit normal cloud. A learner is the linear rule through the class means of its training rows, on some of
the features, with noise in its weights that stands for a seed. Its scores in each class are then normal too.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri

from orchestrator.evaluation.cases import Cases

RECALLS = (np.arange(2000) + 0.5) / 2000


@dataclass(frozen=True)
class Design:
    positives: int = 130  # expected: patients are drawn at random
    patients: int = 400
    folds: tuple[float, ...] = (1,) * 5  # relative sizes
    repeats: int = 1
    same_folds: bool = False  # as a user's own are, in every repeat
    test_set: bool = False  # only the first fold is tested; with repeats, another fold is left out of each training
    sides: int = 1  # a patient's samples, with one label and 70% of their noise in common


@dataclass(frozen=True)
class Learner:
    features: slice
    seed_noise: float = 0.0  # the length of the noise in its weights, beside the signal's
    bad_seeds: float = 0.0  # the SD of the logarithm of that length: some seeds go much worse than others
    fixed: bool = False  # it knows the signal, and learns nothing from the data


@dataclass(frozen=True)
class Model:
    weights: np.ndarray
    offset: float


class Study:
    def __init__(self, generator, design, signal):
        """`signal` is how far the positives' mean lies from the negatives', in each feature."""
        self.generator, self.design, self.signal = generator, design, signal
        self.prevalence = design.positives / design.patients
        ill = generator.random(design.patients) < self.prevalence
        patient = np.arange(design.patients).repeat(design.sides)
        noise = generator.normal(size=(design.patients, len(signal)))[patient]
        self.x = 0.7**0.5 * noise + 0.3**0.5 * generator.normal(size=noise.shape) + ill[patient, None] * signal
        self.ill = ill[patient]
        drawn = [self._stratified(ill)[patient] for _ in range(design.repeats)]
        self.splits, tables = [], []
        for repeat in range(design.repeats):
            fold = drawn[0 if design.same_folds or design.test_set else repeat]
            for outer in range(1 if design.test_set else len(design.folds)):
                left_out = 1 + repeat % (len(design.folds) - 1) if design.test_set else outer
                test = np.flatnonzero(fold == outer)
                self.splits.append(((fold != outer) & (fold != left_out), test))
                tables.append(np.stack([np.full(len(test), repeat), np.full(len(test), outer), test], axis=1))
        repeat, outer, sample = np.vstack(tables).T
        columns = {"repeat": repeat, "outer": outer, "sample": sample, "patient": patient[sample]}
        self.cases = Cases(pd.DataFrame(columns | {"label": self.ill[sample].astype(int)}), [0, 1], 1)

    def _stratified(self, ill):
        """Each class is dealt out in proportion to the folds' sizes."""
        sizes = np.diff(np.rint(np.cumsum([0, *self.design.folds]) / sum(self.design.folds) * len(ill))).astype(int)
        turns = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])
        fold = np.empty(len(ill), int)
        fold[np.lexsort([self.generator.random(len(ill)), ~ill])] = np.repeat(range(len(sizes)), sizes)[
            np.argsort(turns, kind="stable")
        ]
        return fold

    def train(self, learner, rows=slice(None)):
        x, ill = self.x[rows], self.ill[rows]
        high, low = (self.signal, 0 * self.signal) if learner.fixed else (x[ill].mean(0), x[~ill].mean(0))
        weights = np.zeros(len(self.signal))
        gap = (high - low)[learner.features]
        length = learner.seed_noise * np.exp(learner.bad_seeds * self.generator.normal()) * np.linalg.norm(gap)
        weights[learner.features] = gap + self.generator.normal(0, length / len(gap) ** 0.5, len(gap))
        return Model(weights, np.log(ill.mean() / (1 - ill.mean())) - weights @ (high + low) / 2)

    def cross_validate(self, learner):
        """The arm, and its models."""
        models = [self.train(learner, train) for train, _ in self.splits]
        odds = [self.x[test] @ one.weights + one.offset for one, (_, test) in zip(models, self.splits, strict=True)]
        return self.cases.arm("", 1.0, expit(np.concatenate(odds)[:, None] * [-1, 1])), models

    def truth(self, models, shares=None):
        """The models' mean scores on all the patients that there could be."""
        weights, offsets = np.array([one.weights for one in models]), np.array([one.offset for one in models])
        spread, ill, well = np.linalg.norm(weights, axis=1), self.prevalence, 1 - self.prevalence
        gap = weights @ self.signal / spread
        sensitivity, specificity = ndtr(gap + offsets / spread), ndtr(-offsets / spread)
        hits, rejections = ill * sensitivity, well * specificity
        errors = 1 - hits - rejections
        f1 = 2 * hits / (2 * hits + errors), 2 * rejections / (2 * rejections + errors)
        scores = {
            "auroc": ndtr(gap / 2**0.5),
            "auprc": (ill * RECALLS / (ill * RECALLS + well * ndtr(ndtri(RECALLS) - gap[:, None]))).mean(1),
            "accuracy": 1 - errors,
            "f1_weighted": ill * f1[0] + well * f1[1],
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "f1_macro": (f1[0] + f1[1]) / 2,
            "sensitivity": sensitivity,
            "specificity": specificity,
        }
        return {name: np.average(each, weights=shares) for name, each in scores.items()}


def signal_for(auroc, features):
    """Spread evenly, so that the best possible model has this AUROC."""
    return np.full(features, ndtri(auroc) * (2 / features) ** 0.5)
