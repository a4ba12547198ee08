"""Simulated members of an ensemble."""

import numpy as np
from scipy.special import softmax

# Each member's separation in SDs, its share of the noise that all have in common, and its logits' scale.
USELESS = [(1.8, 0, 1), (0, 0, 3), (0, 0, 1), (0, 0, 0.1), (0, 0, 0)]
STRONG_AND_WEAK = [(1.75, 0.8, 1), (1.2, 0.8, 30)]
DUPLICATED = [(0.8, 1, 1)] * 3 + [(1.6, 0, 0.02)]
COMPLEMENTARY = [(1.2, 0, 0.02), (1.2, 0, 10), (0.8, 0, 1)]


def simulated(generator, members, patients, classes=2):
    """Labels, probabilities and inner folds. The first class is half as common as each other one."""
    labels = np.arange(patients) * (2 * classes - 1) // patients
    labels, folds = (labels + 1) // 2, np.arange(patients) % 4
    common, logits = generator.normal(size=(patients, classes)), []
    for separation, share, scale in members:
        noise = share * common + (1 - share**2) ** 0.5 * generator.normal(size=common.shape)
        logits.append(scale * (separation / 2**0.5 * np.eye(classes)[labels] + noise))
    return labels, softmax(logits, axis=2), folds
