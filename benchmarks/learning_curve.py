"""A learning curve against the score that twice the labels really give, and the noise in its cells.

    python -m benchmarks.learning_curve STUDY RUN MANIFEST

RUN is the finished run of STUDY, which has one method, with fixed settings. MANIFEST lists further patients.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from orchestrator.evaluation.statistics.power_law import fit_power_laws
from orchestrator.observer import Observer
from orchestrator.search.fits import FitMaker
from orchestrator.search.folds import Split
from orchestrator.search.study_plan import StudyPlan
from orchestrator.study.reading import load_study
from orchestrator.study.schema import Study
from trainables.devices import hardware
from trainables.training.fit import run_fit


def cell_noise(cells: pd.DataFrame) -> float:
    """The SD of a table's cells about the sum of a level for each row and one for each column."""
    centred = cells - cells.mean()
    residuals = centred.sub(centred.mean(axis=1), axis=0).to_numpy()
    return float(np.sqrt((residuals**2).sum() / np.prod(np.subtract(cells.shape, 1))))


def with_further_rows(study: Study, manifest: Path, count: int) -> pd.DataFrame:
    """The study's rows, then `count` others, as near to its mix of classes as the manifest allows."""
    own, further = (
        pd.read_csv(file).assign(path=lambda rows, file=file: [(file.parent / one).resolve() for one in rows["path"]])
        for file in (Path(study.data.manifest), manifest)
    )
    further = further[~further["path"].isin(own["path"])].sample(frac=1, random_state=0)
    turn = further.groupby("label").cumcount() / further["label"].map(own["label"].value_counts())
    return pd.concat([own, further.loc[turn.nsmallest(count).index]])[["path", "label"]]


def doubled_scores(study: Study, run: Path, manifest: Path, epochs: float) -> Iterator[float]:
    """Each test fold's AUROC in the first repeat. `epochs` is a share of the study's: a half gives equal steps."""
    folds = pd.read_csv(run / "folds.csv").query("repeat == 0").set_index("sample")["outer"]
    with tempfile.TemporaryDirectory() as scratch, hardware.borrowed(1, None):
        rows = with_further_rows(study, manifest, round(len(folds) * (1 - 1 / folds.nunique())))
        rows.to_csv(file := Path(scratch, "manifest.csv"), index=False)
        doubled = study.model_copy(update={"data": study.data.model_copy(update={"manifest": file})})
        plan = StudyPlan.of(doubled)
        cohort = plan.prepare(Path(scratch, "prepared"), Observer(), 1)
        outer = cohort.samples["sample"].map(folds).to_numpy()
        assert np.isfinite(outer).sum() == len(folds), "the study's samples must keep their names"
        print("Added:", cohort.samples["label"][np.isnan(outer)].value_counts().to_dict(), flush=True)
        maker = FitMaker(plan.study, cohort, hardware.describe().precision)
        for fold in sorted(set(folds)):
            test = np.flatnonzero(outer == fold)
            split = Split(0, np.flatnonzero(outer != fold), {str(fold): test})
            fit = maker.fit(study.baseline, {}, epochs, 1.0, split, keep=False)
            probabilities = run_fit(fit.request, cohort.pixels).probabilities
            yield roc_auc_score(maker.labels[test] == maker.positive, probabilities[:, maker.positive])


def print_curve(run: Path) -> None:
    folds = pd.read_csv(run / "tables/per_fold.csv").query("metric == 'auroc'")
    cells = folds.pivot_table("value", "repeat", "fraction")
    print(cells.round(4), pd.read_csv(run / "tables/learning_curve.csv").query("metric == 'auroc'").round(4), sep="\n")
    noise = cell_noise(cells)
    print(f"Noise in one repeat's cell {noise:.4f}; in their mean {noise / len(cells) ** 0.5:.4f}")
    print("Standard error of each mean, from its own repeats:", cells.sem().round(4).to_dict())
    fractions = cells.columns.to_numpy()
    fitted = fit_power_laws(fractions, cells.to_numpy().T, noise, 0.5).at(fractions)
    print("The same, of a curve fitted to each repeat:", pd.DataFrame(fitted.T).sem().round(4).tolist())


def print_doubled(study: Study, run: Path, manifest: Path) -> None:
    for name, epochs in (("equal steps", 0.5), ("the same epochs", 1.0)):
        scores = list(doubled_scores(study, run, manifest, epochs))
        print(f"Twice the labels, {name}: AUROC {np.mean(scores):.4f}, from {np.round(scores, 4)}", flush=True)


if __name__ == "__main__":
    study_file, run_folder, further_file = map(Path, sys.argv[1:])
    print_curve(run_folder)
    print_doubled(load_study(study_file), run_folder, further_file)
