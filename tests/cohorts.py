"""Small synthetic cohorts, and the command line run as users run it."""

import os
import subprocess
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from orchestrator.study.reading import write_study

NESTFOLD = str(Path(sys.executable).with_name("nestfold"))
# Ray lowers its workers' priority, which starves them beside other tests.
ENV = {**os.environ, "RAY_worker_niceness": "0"}
TINY_RESNET = {"recipe": "contrastive", "depth": 10, "width": 4, "epochs": 3, "batch_size": 16}
LINEAR_RECIPE = """\
import time
from torch import nn

def linear(classes, nap: float = 0.0):
    time.sleep(nap)
    return nn.Sequential(nn.AdaptiveAvgPool3d(4), nn.Flatten(), nn.Linear(64, classes))
"""


def save_volume(path, voxels):
    nib.save(nib.Nifti1Image(voxels.astype(np.float32), np.eye(4)), path)


def write_volumes(folder, patients=36, seed=0, signal=1.0, folds=None):
    """Two volumes a patient. An `ill` one has a bright block."""
    folder.mkdir(parents=True, exist_ok=True)
    generator, rows = np.random.default_rng(seed), []
    for patient in range(patients):
        for side, ill in (("l", patient % 4 < 2), ("r", patient % 4 == 0)):
            voxels = generator.normal(size=(8, 8, 8))
            voxels[2:6, 2:6, 2:6] += signal * ill
            name = f"s{seed}_{patient:03d}{side}"
            save_volume(folder / f"{name}.nii", voxels)
            rows.append({"path": f"{name}.nii", "label": "ill" if ill else "well", "patient": f"{patient:03d}"})
            if folds:
                rows[-1]["fold"] = patient // 4 % folds
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def study_file(folder, methods, **sections):
    data = {"manifest": "manifest.csv", "positive": "ill", "size": 8}
    sections["search"] = {"validate_fixed": False, **sections.get("search", {})}
    write_study({"data": data, "report": {"resamples": 100}, "methods": methods, **sections}, folder / "study.yaml")
    return folder / "study.yaml"


def linear_study(folder, recipe=LINEAR_RECIPE, candidates=4, folds=None, **settings):
    write_volumes(folder)
    (folder / "own.py").write_text(recipe)
    method = {"recipe": "own.py:linear", "epochs": 3, "lr": {"log": [1e-3, 1e-1]}, **settings}
    return study_file(folder, {"linear": method}, folds=folds or {"outer": 3}, search={"candidates": candidates})


def nestfold(*arguments, expect=0, prefix=(), **options):
    command = [*prefix, NESTFOLD, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **{"env": ENV, "timeout": 500, **options})
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def start_nestfold(*arguments, prefix=(), **options):
    command = [*prefix, NESTFOLD, *map(str, arguments)]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, **{"env": ENV, **output, **options})


def table(run, name):
    """Every cell as text, so that equal tables hold equal bits."""
    return pd.read_csv(run / f"{name}.csv", dtype=str, keep_default_na=False)


def records(run):
    """Each finished fit, with what changes if it is written again."""
    return {file.name: (file.stat().st_ino, file.stat().st_mtime_ns) for file in run.glob("fits/[!.]*.npz")}


def wait_for(condition, process, seconds=300, pause=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(pause)
