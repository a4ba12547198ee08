"""Logistic regression with a parameter or two, as calibration needs."""

import numpy as np


def log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def fit_softmax(features: np.ndarray, targets: np.ndarray, offset: np.ndarray | float) -> np.ndarray:
    """Minimise the cross-entropy by Newton's method; importing SciPy's optimisers takes longer than all these fits."""
    parameters = np.zeros(features.shape[-1])
    logs = log_softmax(features @ parameters + offset)
    for _ in range(100):
        predicted, fit = np.exp(logs), (targets * logs).sum()
        centred = features - np.einsum("nc,ncp->np", predicted, features)[:, None]
        curvature = np.einsum("nc,ncp,ncq->pq", predicted, centred, centred) + 1e-9 * np.eye(len(parameters))
        step = np.linalg.solve(curvature, np.einsum("nc,ncp->p", targets - predicted, centred))
        if np.abs(step).max(initial=0) < 1e-6:
            break
        while (targets * (logs := log_softmax(features @ (parameters + step) + offset))).sum() < fit:
            step /= 2
        parameters = parameters + step
    return parameters
