"""Solves for a head: scikit-learn's logistic regression, in the smallest basis that holds the training rows."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import sklearn
from scipy import linalg
from sklearn.linear_model import LogisticRegression
from threadpoolctl import ThreadpoolController

from trainables.contract.request import Diverged
from trainables.linear.columns import ColumnEncoding
from trainables.linear.head import Head, joined_inputs

JITTER = 1e-9  # centred rows are never independent, and Cholesky's method needs them to be
TOLERANCE = 1e-2  # it leaves a probability within about 0.001 of the exact one
FAINT = 0.1  # of the median variance, added to each so that a nearly dead feature is not blown up
ABSENT_BIAS = -100.0  # of a class with no training row


@dataclass(frozen=True)
class Design:
    """Training rows, ready for any strength. It knows no label.

    The features have a total variance of 1, and so have the columns, however many there are of each. A strength is
    then the precision of a Gaussian prior on the logit, and means the same in every cohort.
    """

    columns: ColumnEncoding | None
    centre: np.ndarray
    scale: np.ndarray
    inputs: np.ndarray  # centred and scaled
    root: np.ndarray | None  # with fewer rows than inputs, a square matrix whose rows have the same inner products

    @classmethod
    def of(cls, features: np.ndarray | None, cells: np.ndarray | None) -> Self:
        columns = None if cells is None else ColumnEncoding.learn(cells)
        inputs = joined_inputs(features, cells, columns)
        if not np.isfinite(inputs).all():
            raise Diverged("the features are not finite")
        centre = inputs.mean(axis=0)
        inputs -= centre
        variances, scale = np.einsum("ij,ij->j", inputs, inputs) / len(inputs), np.zeros(len(centre))
        variances[(inputs == inputs[0]).all(axis=0)] = 0  # what is left there is rounding
        first_column = 0 if features is None else features.shape[1]
        varies = variances > 0
        scale[varies] = 1
        if len(of_features := np.flatnonzero(varies[:first_column])):
            own = variances[of_features]
            scale[of_features] = (own + FAINT * np.median(own)) ** -0.5
        for block in (slice(first_column), slice(first_column, None)):
            scale[block] /= np.sqrt(variances[block] @ scale[block] ** 2 or 1)
        inputs *= scale
        root = None
        if len(inputs) < inputs.shape[1]:
            with _libraries().limit(limits=1):
                root = np.linalg.cholesky(inputs @ inputs.T + JITTER * np.eye(len(inputs)))
        return cls(columns, centre, scale, inputs, root)

    def solve(self, labels: np.ndarray, classes: int, strength: float) -> Head:
        """Minimise the summed cross-entropy plus `strength` times half the squared weights."""
        present, counts = np.unique(labels, return_counts=True)
        weight, bias = np.zeros((classes, len(self.centre))), np.full(classes, ABSENT_BIAS)
        bias[present] = np.log(counts)
        if len(present) > 1 and self.scale.any():
            with _libraries().limit(limits=1):  # more threads are slower here, and would change the last bits
                solved, intercepts = self._regression(labels, strength)
                weight[present] = solved * self.scale
                bias[present] = intercepts - weight[present] @ self.centre
        return Head(weight, bias, self.columns)

    def _regression(self, labels: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
        # The mean loss curves by strength / rows at least, which turns a gradient into a distance.
        tolerance = TOLERANCE * min(strength, 1) / len(labels)
        model = LogisticRegression(C=1 / strength, solver="newton-cg", tol=max(tolerance, 1e-9), max_iter=1000)
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            model.fit(self.inputs if self.root is None else self.root, labels)
        solved, intercepts = model.coef_, model.intercept_
        if self.root is not None:
            solved = linalg.solve_triangular(self.root.T, solved.T, check_finite=False).T @ self.inputs
        if len(solved) == 1:
            return np.vstack([-solved, solved]) / 2, np.hstack([-intercepts, intercepts]) / 2
        return solved, intercepts


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
