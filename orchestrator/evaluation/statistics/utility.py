"""What a model's answers are worth in a clinic: predictive values, and net benefit."""

import numpy as np
from scipy.special import stdtrit

from orchestrator.evaluation.statistics.intervals import Interval, difference, share_of_sum


def predictive_values(sensitivity: Interval, specificity: Interval, prevalence: float) -> dict[str, Interval]:
    """By Bayes' rule, with the prevalence taken as known."""
    return {
        "ppv": share_of_sum(sensitivity.times(prevalence), specificity.complement().times(1 - prevalence)),
        "npv": share_of_sum(specificity.times(1 - prevalence), sensitivity.complement().times(prevalence)),
    }


def net_benefit(truth: np.ndarray, treated: np.ndarray, threshold: float, patients: np.ndarray) -> Interval:
    """True positives a case, less false ones weighted by the threshold's odds (Vickers and Elkin, 2006)."""
    sizes = np.bincount(patients)
    (hits, hit_errors), (alarms, alarm_errors) = (_share(treated & side, patients, sizes) for side in (truth, ~truth))
    scale = np.linalg.norm(hit_errors) * np.linalg.norm(alarm_errors)
    return difference(hits, alarms.times(threshold / (1 - threshold)), hit_errors @ alarm_errors / max(scale, 1e-30))


def _share(happened: np.ndarray, patients: np.ndarray, sizes: np.ndarray) -> tuple[Interval, np.ndarray]:
    """Wilson's interval, at the sample size that the patients' spread implies; and each patient's part of the error."""
    share = happened.mean()
    errors = (np.bincount(patients, happened) - share * sizes) / len(happened)
    size = share * (1 - share) / (errors @ errors) if errors @ errors > 1e-24 else len(sizes)
    spread = stdtrit(len(sizes) - 1, 0.975) ** 2 / size
    middle, reach = share + spread / 2, np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return Interval(share, (middle - reach) / (1 + spread), (middle + reach) / (1 + spread)), errors
