"""How well probabilities match what happened."""

import numpy as np

from orchestrator.evaluation.cases import Arm, Cases


def reliability(cases: Cases, arm: Arm) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean probability, observed share and size of each bin: of the positive class, or else of the likeliest one."""
    if cases.positive is None:
        claimed, happened = arm.probabilities.max(1), arm.probabilities.argmax(1) == cases.labels
    else:
        claimed, happened = arm.probabilities[:, cases.positive], cases.labels == cases.positive
    bins = int(np.clip(cases.patient_count // 20, 3, 10))
    edges = np.quantile(claimed, np.linspace(0, 1, bins + 1)[1:-1])
    members = np.unique(np.searchsorted(edges, claimed), return_inverse=True)[1]
    sizes = np.bincount(members)
    return np.bincount(members, claimed) / sizes, np.bincount(members, happened) / sizes, sizes


def calibration_errors(cases: Cases, arm: Arm) -> tuple[float, float]:
    """The mean gap in the bins, and about what a perfectly calibrated model's would be with as few cases."""
    claimed, happened, sizes = reliability(cases, arm)
    by_chance = np.sqrt(2 / np.pi * np.maximum(claimed * (1 - claimed), 0) / (sizes / cases.repeats))
    return float(np.average(np.abs(claimed - happened), weights=sizes)), float(np.average(by_chance, weights=sizes))
