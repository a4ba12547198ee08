"""The two papers' tests. Both can take a lucky training run for a better method, so neither gives a verdict."""

from collections.abc import Sequence

import numpy as np

from orchestrator.evaluation.cases import Arm, Cases
from orchestrator.evaluation.statistics.metrics import COMPARED, RANKING, choice_metrics, ranking_metrics
from orchestrator.evaluation.statistics.resampling import Estimate, RunningMean, blocks, t_test


def paired_t_test(cases: Cases, first: Estimate, second: Estimate) -> float:
    """The p of the plain paired t-test over the folds, or over the models that share a test set."""
    differences, _ = cases.separate_fits(first.folds - second.folds)
    if first.draws is None or second.draws is None or (count := len(differences)) < 2:
        return np.nan
    return t_test(differences.mean(), differences.std(ddof=1) / np.sqrt(count), count - 1)["p"]


def permutation_tests(
    cases: Cases, pairs: Sequence[tuple[Arm, Arm]], resamples: int, seed: int, metrics: Sequence[str] = COMPARED
) -> list[dict[str, float]]:
    """Two-sided p for each pair and metric's plain mean over folds, from swapping whole patients between the arms."""
    if not pairs:
        return []
    kept = np.random.default_rng(seed).integers(2, size=(cases.unit_count, resamples + 1), dtype=np.uint8)
    kept[:, 0] = 1  # the observed assignment, which makes p = (b + 1) / (B + 1)
    means = [RunningMean(resamples + 1) for _ in pairs]
    for rows, draws, weights in blocks(cases.folds.values(), kept, cases.units):
        # Both arms' rows, stacked: a draw gives each side one of a sample's two rows.
        sides = np.vstack([weights, 1 - weights, weights])
        labels = np.tile(cases.labels[rows], 2)
        for pair, mean in zip(pairs, means, strict=True):
            chosen = np.concatenate([arm.chosen[rows] for arm in pair])
            ranks = np.vstack([_midranks(arm.log_odds[rows]) for arm in pair])
            first, second = (
                choice_metrics(labels, chosen, side, len(cases.classes), cases.positive)
                | (ranking_metrics(labels, ranks, side, cases.positive) if set(RANKING) & set(metrics) else {})
                for side in (sides[: 2 * len(rows)], sides[len(rows) :])
            )
            mean.add(draws, {name: first[name] - second[name] for name in metrics})
    return [{name: _share_as_extreme(np.abs(drawn)) for name, drawn in mean.result().items()} for mean in means]


def _midranks(scores: np.ndarray) -> np.ndarray:
    ranks = []
    for column in scores.T:
        ordered = np.sort(column)
        ranks.append(np.searchsorted(ordered, column, "left") + np.searchsorted(ordered, column, "right"))
    return np.stack(ranks, axis=1)


def _share_as_extreme(sizes: np.ndarray) -> float:
    return np.nan if np.isnan(sizes[0]) else float((sizes >= sizes[0] - 1e-6).mean())  # ties despite rounding
