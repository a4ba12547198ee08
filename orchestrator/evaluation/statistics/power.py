"""Roughly what difference in AUROC a cohort can detect, before anything is trained."""

import numpy as np
from scipy.special import ndtri, owens_t

from orchestrator.evaluation.cases import Cases
from orchestrator.evaluation.statistics.significance import Uncertainty

ASSUMED_AUROC = 0.85
# The variance of two methods' difference, in multiples of one method's own, when each is trained once on each fold.
# Their errors on patients are correlated by a half, and half of what parts them changes from one fit to the next.
LASTING, PASSING = 0.5, 0.5


def detectable_auroc(cases: Cases, repeats: int, *, redrawn: bool) -> float:
    """For `repeats` of the folds of `cases`, which are one repeat's. NaN where each method is trained just once."""
    fits = len(cases.folds) * repeats
    if fits < 2:
        return np.nan
    own, shares = _variance(cases), cases.fold_shares
    patients = Uncertainty(np.sqrt(own * (LASTING + PASSING / repeats)), cases.unit_count - 1)
    if len(shares) == 1:  # the models share a test set, so only what passes sets them apart
        spread = Uncertainty(np.sqrt(own * PASSING / repeats), fits - 1)
    elif redrawn:
        spread = Uncertainty(np.sqrt(own * (LASTING + PASSING) / repeats), fits - 1)
    else:
        squares = shares @ shares
        spread = Uncertainty(patients.error * np.sqrt((len(shares) - 1) * squares / (1 - squares)), len(shares) - 1)
    return Uncertainty.of_verdict(patients, spread).detectable


def _variance(cases: Cases) -> float:
    """Of one AUROC, if scores are normal in each class. A patient counts once, however many samples they have."""
    sizes, rests = cases.class_sizes
    each = ASSUMED_AUROC * (1 - ASSUMED_AUROC) - 2 * owens_t(ndtri(ASSUMED_AUROC), 3**-0.5)
    # A macro mean averages the classes' errors, which are about half shared.
    return float(
        each * np.mean(1 / sizes + 1 / rests) * (1 if cases.positive is not None else (1 + 1 / len(sizes)) / 2)
    )
