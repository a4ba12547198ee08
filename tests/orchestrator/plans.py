"""Studies and cohorts that need no files."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.cohort.prepared import Cohort
from data_prep.hashing import bytes_digest
from orchestrator.search.fits import FitMaker
from orchestrator.search.folds import plan_folds
from orchestrator.search.halving import plan_searches
from orchestrator.search.schedule import Schedule
from orchestrator.storage.records import FitStore
from orchestrator.study.reading import build_study
from trainables.contract.request import FitResult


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


SAMPLES = samples_of(100)


def schedule_of(folder, samples=SAMPLES, **sections):
    study = study_of(**sections)
    maker = FitMaker(study, cohort_of(samples), "float32")
    return Schedule(plan_searches(study, plan_folds(samples, study)), maker, FitStore(folder), print)


PIXELS = np.random.default_rng(0).integers(0, 250, (24, 3, 32, 32), np.uint8)
PROBE = {"recipe": "probe", "model": "test_resnet", "pretrained": False, "size": 32, "strength": 0.1}


def probe_schedule(run, cache=None, pixels=PIXELS, methods=None, **sections):
    """Its cohort has pixels on disk, as gathering features needs their shape."""
    (run / "prepared").mkdir(parents=True, exist_ok=True)
    np.save(run / "prepared/pixels.npy", pixels)
    samples, hashes = samples_of(len(pixels), most=1), [bytes_digest(one.tobytes()) for one in pixels]
    cohort = replace(cohort_of(samples), folder=run / "prepared", kind="image", pixel_hashes=hashes)
    study = study_of(methods=methods or {"m": PROBE}, folds={"outer": 3}, **sections)
    plans, maker = plan_searches(study, plan_folds(samples, study)), FitMaker(study, cohort, "float32")
    return Schedule(plans, maker, FitStore(run), print, cache or run / "cache")


def played_features(pixels, rows):
    return {"features": np.float32(pixels[list(rows), 0, 0]), "places": np.float16(pixels[list(rows), :, :2, :2])}


def played_result(schedule, fit):
    """Predictions that are best at a learning rate, or a strength, of 1e-3."""
    rows, labels = np.concatenate(fit.request.held_out), schedule.maker.labels
    skill = 2 - abs(math.log10(fit.request.settings.get("strength") or fit.request.settings["lr"]) + 3)
    noise = np.random.default_rng(fit.request.seed).normal(size=len(labels))[rows]
    p = 1 / (1 + np.exp(-noise - skill * (labels[rows] == 0)))
    return FitResult(np.stack([p, 1 - p], 1).astype(np.float32), [])
