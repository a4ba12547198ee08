"""The report against a bootstrap written as a loop over scikit-learn: `python -m benchmarks.report`."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from orchestrator.commands.report import report_run
from orchestrator.evaluation.analysis import analyse
from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.inputs.run_results import run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from tests.orchestrator.evaluation.synthetic import write_run

METHODS = ("ce", "ce_augmented", "simclr", "supcon", "supcon_ce")
FRACTIONS = (0.6, 0.8, 1.0)
ROUNDS = 3


def loop(results: Results, *, by_fold: bool) -> None:
    """1,000 resamples of one method's AUROC: the mean over folds as the report gives it, or all samples pooled."""
    cases, generator = results.cases if by_fold else results.cases.pooled, np.random.default_rng(0)
    truth, scores = cases.labels == cases.positive, results.arms[0].probabilities[:, cases.positive]
    for _ in range(1000):
        for rows in cases.folds.values():
            drawn = generator.choice(rows, len(rows))
            roc_auc_score(truth[drawn], scores[drawn])


def statistics(run: Path) -> None:
    analyse(run_results(SavedRun(run)))


def whole_report(run: Path) -> None:
    (run / "report.html").unlink(missing_ok=True)
    report_run(run)


def best_times(work: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Processor seconds: the least of several rounds, taking turns."""
    best = dict.fromkeys(work, np.inf)
    for _ in range(ROUNDS):
        for name, task in work.items():
            start = time.process_time()
            task()
            best[name] = min(best[name], time.process_time() - start)
    return best


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (
            write_run(Path(scratch) / str(n), METHODS, FRACTIONS, patients=n // 2, report={"resamples": 10_000})
            for n in (400, 4000)
        )
        results = run_results(SavedRun(small))
        seconds = best_times(
            {
                "loop by fold": partial(loop, results, by_fold=True),
                "loop pooled": partial(loop, results, by_fold=False),
                "statistics": partial(statistics, small),
                "whole report": partial(whole_report, small),
                "unchanged report": partial(report_run, small),
                "statistics, 4,000 samples": partial(statistics, large),
                "whole report, 4,000 samples": partial(whole_report, large),
            }
        )
    print("Synthetic run of 5 methods x 3 fractions x 400 samples, 10,000 resamples. Loops: 1,000 of one method.")
    for name, taken in seconds.items():
        print(f"  {name:30}{taken:7.2f} s")
    for name in ("statistics", "whole report"):
        by_fold, pooled = (seconds[name] / seconds[f"loop {kind}"] for kind in ("by fold", "pooled"))
        growth = seconds[f"{name}, 4,000 samples"] / seconds[name]
        print(f"{name}: {by_fold:.2f}x the loop by fold, {pooled:.2f}x the pooled loop; 10x the samples {growth:.1f}x")


if __name__ == "__main__":
    main()
