"""Records the learning curves that `benchmarks.replay` replays, with the product's own loop and shared inner splits.

    python -m benchmarks.replay_record vessels DATA OUT.csv [--candidates N] [--schedule one-cycle] [--epochs 18]

DATA is VesselMNIST3D's folder (cohort399.csv), or for `nodules` that of LIDC-IDRI crops (manifest.csv: path, label,
patient, mask). Each candidate trains on every three of five folds, and is scored on the other two as it goes. A
candidate's rows are appended when it ends, so a run that was stopped is usable, and goes on where it was.
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc
from sklearn.metrics import roc_auc_score

from benchmarks.replay_curves import NETWORK, RANGES
from orchestrator.observer import Observer
from orchestrator.search.fits import Fit, FitMaker
from orchestrator.search.study_plan import StudyPlan
from orchestrator.study.ranges import Range
from orchestrator.study.reading import load_study, write_study
from trainables.contract.recipe import Stage
from trainables.devices import hardware
from trainables.inference.prediction import predict_groups
from trainables.training.fit import PreparedFit
from trainables.training.loop import StageRun

SCORED_EPOCHS = (1, 2, 3, 4, 5, 6, 8, 9, 12, 15, 18)
NODULE_PATIENTS = 200


def data_section(name: str, data: Path, folder: Path) -> dict[str, Any]:
    if name == "vessels":
        manifest = pd.read_csv(data / "cohort399.csv")
        section = {"one_row_per_patient": True, "positive": "aneurysm", "stretch": True, "intensity": "minmax"}
    else:
        manifest = pd.read_csv(data / "manifest.csv")[["path", "label", "patient", "mask"]]
        patients = manifest["patient"].drop_duplicates().sample(NODULE_PATIENTS, random_state=0)
        manifest = manifest[manifest["patient"].isin(patients)]
        section = {"positive": "malignant", "crop": "mask", "spacing": 2.5}
    for column in {"path", "mask"} & set(manifest):
        manifest[column] = [str(data.resolve() / path) for path in manifest[column]]
    manifest.to_csv(folder / "manifest.csv", index=False)
    return {"manifest": "manifest.csv", "size": 14, "near_copies": "ignore", **section}


def learning_curve(fit: Fit, pixels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The held-out probabilities that the fit would give if it stopped after each of the scored epochs."""
    prepared = PreparedFit.prepare(fit.request, pixels)
    network, (stage,) = prepared.build(0), prepared.stages
    assert isinstance(stage, Stage)
    run = StageRun(network, stage, prepared.data, fit.request, 0)
    for epoch in (one for one in SCORED_EPOCHS if one <= stage.epochs):
        network.train().requires_grad_(True)
        while run.step < epoch * run.steps_per_epoch:
            run.advance()
        steps, run.steps = run.steps, run.step
        run.settle_batch_norm()  # training reads no running statistics, so this changes nothing later
        run.steps = steps
        held_out = fit.request.held_out
        result = predict_groups(
            [[network]], pixels, held_out, classes=2, flips=False, precision="float32", gradcam=False
        )
        yield epoch, result.probabilities


def record(options: argparse.Namespace, folder: Path) -> None:
    method = {**NETWORK, "epochs": options.epochs, "schedule": options.schedule, **RANGES}
    data = data_section(options.name, options.data, folder)
    write_study({"data": data, "folds": {"inner": "shared"}, "methods": {"net": method}}, folder / "study.yaml")
    plan = StudyPlan.of(load_study(folder / "study.yaml"))
    cohort = plan.prepare(folder / "prepared", Observer(), workers=1)
    maker = FitMaker(plan.study, cohort, "float32")
    ranges: dict[str, Range] = dict(plan.study.methods["net"].ranges)
    splits = {tuple(split.held_out): split for search in plan.searches for split, _ in search.inner}
    done = pd.read_csv(options.out)["candidate"].nunique() if options.out.exists() else 0
    points = qmc.Sobol(len(RANGES), rng=0).random(64)  # every first part of it covers the space evenly
    for number, point in itertools.islice(enumerate(points), done, options.candidates):
        settings = {name: ranges[name].at(position) for name, position in zip(RANGES, point, strict=True)}
        rows: dict[tuple[str, str], dict[str, Any]] = {}
        kept = {}
        for pair, split in splits.items():
            fit = maker.fit("net", settings, 1.0, 1.0, split, keep=False)
            for epoch, probabilities in learning_curve(fit, cohort.pixels):
                for scored, other in (pair, pair[::-1]):
                    positive = fit.group(probabilities, scored)[:, maker.positive]
                    truth = maker.labels[split.held_out[scored]] == maker.positive
                    about = {"candidate": number, **settings, "scored": scored, "also_held_out": other}
                    rows.setdefault((scored, other), about)[str(epoch)] = round(roc_auc_score(truth, positive), 4)
                    kept |= {f"p_{scored}_{other}_{epoch}": positive, f"y_{scored}": truth}
        pd.DataFrame(rows.values()).to_csv(options.out, mode="a", header=not options.out.exists(), index=False)
        if options.probabilities:
            np.savez(options.probabilities / f"{options.out.stem}-{number}.npz", **kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=("vessels", "nodules"))
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--candidates", type=int, default=9)
    parser.add_argument("--epochs", type=int, default=SCORED_EPOCHS[-1])
    parser.add_argument("--schedule", default="constant")
    parser.add_argument("--probabilities", type=Path, help="a folder in which to keep the held-out probabilities")
    options = parser.parse_args()
    hardware.set_up(1)
    with tempfile.TemporaryDirectory() as folder:
        record(options, Path(folder))


if __name__ == "__main__":
    main()
