"""How often seeds of one real network are called different. Run as a module, it prints docs/statistics.md's figures.

Its argument is a manifest with the columns `path` and `label`: two classes of 28-voxel cubes, as VesselMNIST3D has.
"""

import sys
from itertools import combinations
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from torch import nn

from orchestrator.evaluation.cases import Cases
from orchestrator.evaluation.statistics.paper_tests import paired_t_test, permutation_tests
from orchestrator.evaluation.statistics.resampling import Bootstrap
from orchestrator.evaluation.statistics.significance import ALPHA, compare
from trainables.contract.references import RecipeReference
from trainables.contract.request import FitRequest
from trainables.training.fit import run_fit

SEEDS, REPEATS, FOLDS = 12, 3, 5
DEALS = 10
SETTINGS = {"epochs": 10, "lr": 0.01, "batch_size": 32}
METRICS = ("auroc", "auprc", "accuracy", "f1_weighted")


def tiny(classes, channels):
    def block(before, after):
        return nn.Conv3d(before, after, 3, 2, 1), nn.BatchNorm3d(after), nn.ReLU()

    return nn.Sequential(
        *block(channels, 8), *block(8, 16), nn.AdaptiveMaxPool3d(1), nn.Flatten(), nn.Linear(16, classes)
    )


def cohort(manifest):
    """Volumes at half their resolution, and the held-out rows of every repeat."""
    table = pd.read_csv(manifest)
    voxels = np.stack([nibabel.load(manifest.parent / path).get_fdata() for path in table["path"]])
    pixels = (voxels.reshape(-1, 1, 14, 2, 14, 2, 14, 2).mean((3, 5, 7)) / 127.5 - 1).astype(np.float16)
    rows = [
        table.iloc[test].assign(repeat=repeat, outer=outer, sample=test, patient=test)
        for repeat in range(REPEATS)
        for outer, (_, test) in enumerate(
            StratifiedKFold(FOLDS, shuffle=True, random_state=repeat).split(table, table["label"])
        )
    ]
    classes = sorted(set(table["label"]))
    return pixels, pd.Index(classes).get_indexer(table["label"]), Cases.in_order(pd.concat(rows), classes, classes[0])


def trained(pixels, labels, cases, seed):
    recipe, parts = RecipeReference("tiny", Path(__file__)), []
    for number, rows in enumerate(cases.folds.values()):
        test = cases.rows["sample"].to_numpy()[rows]
        train = np.setdiff1d(np.arange(len(labels)), test)
        request = FitRequest(recipe, SETTINGS, 1.0, "float32", 100 * seed + number, 2, train, labels[train], [], [test])
        parts.append(run_fit(request, pixels).probabilities)
    return cases.arm(str(seed), 1.0, np.vstack(parts))


def every_pair(cases, arms):
    bootstrap = Bootstrap(cases, 500, 0)
    scores, pairs = dict(zip(arms, bootstrap.estimate(arms), strict=True)), list(combinations(arms, 2))
    for (a, b), permuted in zip(pairs, permutation_tests(cases, pairs, 99, 0, METRICS), strict=True):
        for metric in METRICS:
            first, second = scores[a][metric], scores[b][metric]
            papers = {"permutation": permuted[metric], "paired t": paired_t_test(cases, first, second)}
            yield {"metric": metric, "score": first.value, **compare(bootstrap, first, second), **papers}


def dealt_again(cases, arms, deal):
    """Every fit has a seed of its own, so each fold's fits may be dealt out among the arms in any order."""
    generator, all_fits = np.random.default_rng(deal), np.stack([arm.probabilities for arm in arms])
    dealt = np.concatenate([generator.permutation(all_fits[:, rows]) for rows in cases.folds.values()], axis=1)
    return [cases.arm("", 1.0, probabilities) for probabilities in dealt]


def show(cases, arms):
    single = [(cases.take(rows), [arm.take(rows) for arm in arms]) for rows in cases.pooled.folds.values()]
    dealt = [(cases, dealt_again(cases, arms, deal)) for deal in range(DEALS)]
    for name, studies in ("one repeat", single), (f"{REPEATS} repeats", [(cases, arms)]), ("dealt again", dealt):
        found = pd.DataFrame([row for study in studies for row in every_pair(*study)])
        found[["p", "permutation", "paired t"]] = found[["p", "permutation", "paired t"]] <= ALPHA
        shown = found.groupby("metric")[["score", "detectable", "p", "permutation", "paired t"]].mean()
        print(
            f"{name}: the share of {len(found) // len(METRICS)} pairs that each test calls different\n{shown.round(3)}"
        )


if __name__ == "__main__":
    pixels, labels, cases = cohort(Path(sys.argv[1]))
    show(cases, [trained(pixels, labels, cases, seed) for seed in range(SEEDS)])
