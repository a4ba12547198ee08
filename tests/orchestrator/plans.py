"""Studies and cohorts that need no files."""

from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.cohort import Cohort
from orchestrator.study_file import build_study


def study_of(**sections):
    methods = {"m": {"recipe": "contrastive", "lr": {"log": [1e-5, 1e-1]}}}
    return build_study({"data": {"manifest": "unread.csv"}, "methods": methods, **sections})


def samples_of(patients, seed=0, classes="ab", most=3):
    """One to `most` samples a patient, whose labels may differ."""
    generator = np.random.default_rng(seed)
    rows = [
        (f"{patient:04d}_{number}", f"{patient:04d}", classes[(patient + (generator.random() < 0.2)) % len(classes)])
        for patient in range(patients)
        for number in range(generator.integers(1, most + 1))
    ]
    return pd.DataFrame(rows, columns=["sample", "patient", "label"])


def cohort_of(samples):
    hashes, lesions = list(samples["sample"]), [[] for _ in range(len(samples))]
    return Cohort(Path(), "volume", sorted(set(samples["label"])), "a", samples, hashes, lesions)
