"""A nested study as a competent user writes it with Ray Tune, Optuna and PyTorch. `benchmarks.race` runs it.

Stock: a Tuner with OptunaSearch for each outer fold, the inner folds looped in the trial, float32, a DataLoader.
Tuned: also ASHA on the inner-fold mean, actor reuse, bfloat16 autocast where it helps, fused Adam and cached data.
"""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.stock_training import TRAININGS, Job
from orchestrator.execution.start import ray_session
from orchestrator.study.schema import Resources

REDUCTION = 3
STARTUP_TRIALS = 4  # Optuna's default of 10 would leave TPE nothing to do


def rungs(job: Job) -> list[int]:
    """The epochs at which a trial reports."""
    epochs = job.epochs
    first = max(1, epochs // REDUCTION**2)
    return sorted({first, min(first * REDUCTION, epochs), epochs}) if job.tuned else [epochs]


def trial(config: dict[str, Any], job: Job, outer: int) -> None:
    from ray import tune

    # The inner folds advance together, so that ASHA can stop a candidate before any of them is fully trained.
    kind = TRAININGS[job.method["recipe"]]
    trainings = [kind(job, config, outer, inner) for inner in np.unique(job.folds) if inner != outer]
    for epoch in rungs(job):
        for training in trainings:
            training.train_until(epoch)
        auroc, work = np.mean([one.auroc() for one in trainings]), sum(one.sample_epochs for one in trainings)
        tune.report({"auroc": auroc, "epoch": epoch, "sample_epochs": work})


def refit(config: dict[str, Any], job: Job, outer: int) -> tuple[float, int]:
    training = TRAININGS[job.method["recipe"]](job, config, outer)
    training.train_until(job.epochs)
    return training.auroc(), training.sample_epochs


def search(job: Job, plan: dict[str, Any], outer: int, scratch: Path) -> tuple[dict[str, Any], int]:
    """An outer fold's best settings, and the sample-epochs spent on finding them."""
    from optuna.samplers import TPESampler
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    space = {
        name: tune.choice(written["choice"]) if "choice" in written else tune.loguniform(*written["log"])
        for name, written in job.method.items()
        if isinstance(written, dict)
    }
    first, last = rungs(job)[0], rungs(job)[-1]
    asha = ASHAScheduler(time_attr="epoch", max_t=last, grace_period=first, reduction_factor=REDUCTION)
    sampler = TPESampler(seed=1000 * job.seed + outer, n_startup_trials=STARTUP_TRIALS)
    results = tune.Tuner(
        tune.with_parameters(trial, job=job, outer=outer),
        param_space=space,
        tune_config=tune.TuneConfig(
            metric="auroc",
            mode="max",
            search_alg=OptunaSearch(points_to_evaluate=plan["shared"], sampler=sampler),
            scheduler=asha if job.tuned else None,
            num_samples=plan["candidates"],
            max_concurrent_trials=plan["cores"],
            reuse_actors=job.tuned,
        ),
        run_config=tune.RunConfig(name=f"outer{outer}", storage_path=str(scratch / "tune"), verbose=0),
    ).fit()
    if results.errors:
        raise results.errors[0]
    best = max(results, key=lambda result: (result.metrics["epoch"], result.metrics["auroc"]))
    return best.config, sum(result.metrics["sample_epochs"] for result in results)


def run(plan: dict[str, Any], tuned: bool) -> dict[str, float]:
    manifest = pd.read_csv(plan["manifest"])
    labels, folds = pd.factorize(manifest["label"])[0], manifest["fold"].to_numpy()
    data = TRAININGS[plan["method"]["recipe"]].dataset(manifest, labels, plan["size"])
    if tuned:
        data = TensorDataset(*next(iter(DataLoader(data, len(labels)))))
    job, outers = Job(tuned, data, labels, folds, plan["method"], plan["seed"]), np.unique(folds).tolist()
    # The private start keeps Ray off the network. Its settings for Tune are nestfold's own, so they go.
    with ray_session(None, plan["cores"], Resources()) as scratch:
        for name in [name for name in os.environ if name.startswith("TUNE_")]:
            del os.environ[name]
        import ray

        winners, searching = zip(*[search(job, plan, outer, scratch) for outer in outers], strict=True)
        refits = [ray.remote(refit).remote(winner, job, outer) for winner, outer in zip(winners, outers, strict=True)]
        scores, refitting = zip(*ray.get(refits), strict=True)
    return {"auroc": float(np.mean(scores)), "sample_epochs": sum(searching) + sum(refitting)}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("side", choices=("stock", "tuned"))
    parser.add_argument("plan", type=Path, help="JSON, as benchmarks.race writes it")
    parser.add_argument("result", type=Path)
    options = parser.parse_args(argv)
    options.result.write_text(json.dumps(run(json.loads(options.plan.read_text()), options.side == "tuned")))


if __name__ == "__main__":
    main()
