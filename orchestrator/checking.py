"""`check`: validate and audit a study, and say what it will cost."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.audit import audit
from data_prep.cohort import Cohort
from orchestrator.design import Design
from orchestrator.fits import FitMaker
from orchestrator.methods import Settings, ranges_of
from orchestrator.observer import Observer
from orchestrator.run_folder import duration
from orchestrator.search import SearchPlan
from orchestrator.study import Study

# Two outer folds share a promoted candidate's fit only if both promote it: between all and half of those asked run.
PROMOTED_SHARE_RUN = 0.75
START_AND_REPORT_SECONDS = 15
TRIAL_SECONDS = 0.03
CANDIDATES_TIMED = 6
RECORD_BYTES = 4096
DETAILS_SHOWN = 20


@dataclass(frozen=True)
class Cost:
    fits: float
    seconds: float  # of one worker
    chain_seconds: float  # of the fits that must follow one another, however many workers there are
    disk_bytes: float


def check_study(study: Study, observer: Observer, workers: int | None) -> Iterator[str]:
    """Lines for a person, each as soon as it is known."""
    design = Design.of(study)
    with tempfile.TemporaryDirectory(prefix="nestfold-check-") as scratch:
        # A folder that outlives the command, where a failure points to its QC page.
        cohort = design.prepare(study.data.cache / "check" if study.data.regions else Path(scratch), observer)
        design.check_recipes(cohort)
        yield from _described(design, cohort)
        findings = audit(cohort)
        yield f"Audit: {len(findings) or 'no'} finding(s)."
        for finding in findings:
            yield f"  {finding.summary}"
            yield from (f"    {line}" for line in finding.details[:DETAILS_SHOWN])
            if len(finding.details) > DETAILS_SHOWN:
                yield f"    and {len(finding.details) - DETAILS_SHOWN} more, which `prepare` lists in run.json"
        yield from _estimated(design, cohort, workers)


def _described(design: Design, cohort: Cohort) -> Iterator[str]:
    samples, study, plan = cohort.samples, design.study, design.folds[0]
    counts = ", ".join(f"{count} {label}" for label, count in sorted(Counter(samples["label"]).items()))
    yield f"{len(samples)} {cohort.kind}s of {samples['patient'].nunique()} patients: {counts}."
    for outer in plan.outer_folds:
        test = samples[plan.fold == outer]
        counts = ", ".join(f"{count} {label}" for label, count in sorted(Counter(test["label"]).items()))
        yield f"  outer fold {outer} holds out {test['patient'].nunique()} patients: {counts}"
    fractions = ", ".join(f"{fraction:.0%}" for fraction in study.label_fractions)
    yield f"Label fractions {fractions}; {study.folds.repeats} repeat(s)."
    for name, method in study.methods.items():
        search = next(one for one in design.searches if one.method == name)
        rungs = ", then ".join(f"{rung.candidates} at {rung.budget:.0%} of the epochs" for rung in search.rungs)
        searched = f"{', '.join(ranges_of(method))} on {len(search.inner)} inner folds; candidates: {rungs}"
        yield f"  {name} searches {searched if search.rungs else 'nothing'}"


def _estimated(design: Design, cohort: Cohort, workers: int | None) -> Iterator[str]:
    import torch

    from trainables import hardware

    study = design.study
    hardware.set_up(study.resources.cpus_per_fit)
    here = hardware.describe()
    maker = FitMaker(study, cohort, here.precision if study.precision == "auto" else study.precision)
    costs = [_cost([one for one in design.searches if one.method == name], maker) for name in study.methods]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    slots = torch.cuda.device_count() or max(1, cores // study.resources.cpus_per_fit)
    slots = min(workers or slots, slots)
    shared_out = sum(cost.seconds for cost in costs) / slots
    seconds = max(shared_out, *(cost.chain_seconds for cost in costs)) + START_AND_REPORT_SECONDS
    disk = sum(cost.disk_bytes for cost in costs) + cohort.pixels.nbytes
    yield (
        f"Estimate: {sum(cost.fits for cost in costs):,.0f} fits, {duration(seconds)} with {slots} at a time on "
        f"{here.device} in {maker.precision}, and {disk / 1e6:,.1f} MB of disk for the finished run."
    )


def _cost(searches: list[SearchPlan], maker: FitMaker) -> Cost:
    """One method's, from timed steps of a few of its candidates, scaled by samples and epochs."""
    from trainables.timing import seconds_per_fit

    first = searches[0]
    candidates = _varied(first.shared)
    timed = [maker.fit(first.method, one, 1.0, first.fraction, first.refit, keep=True) for one in candidates]
    measured = np.array([seconds_per_fit(fit.request, maker.cohort.pixels) for fit in timed])
    (seconds, weights), slowest = measured.mean(axis=0), measured[:, 0].max()
    fits, work = float(len(searches)), float(sum(len(search.refit.train) for search in searches))
    uses = Counter(split for search in searches for split, _ in search.inner)
    for search in searches:
        for split, _ in search.inner:
            for number, rung in enumerate(search.rungs):
                alone = search.adaptive if number == 0 else rung.candidates
                share = PROMOTED_SHARE_RUN if number and uses[split] > 1 else 1
                count = alone * share + (rung.candidates - alone) / uses[split]
                fits += count
                work += count * rung.budget * len(split.train)
    disk = len(searches) * weights + fits * RECORD_BYTES
    samples = len(first.refit.train)
    chain = samples + sum(rung.budget * len(first.inner[0][0].train) for rung in first.rungs)
    return Cost(fits, seconds * work / samples + fits * TRIAL_SECONDS, slowest * chain / samples, disk)


def _varied(candidates: list[Settings]) -> list[Settings]:
    """A few that cover the most values of the settings. Real numbers, such as a rate, hardly change a step's time."""
    unseen = [{(name, str(value)) for name, value in one.items() if type(value) is not float} for one in candidates]
    chosen: list[Settings] = []
    while not chosen or (any(unseen) and len(chosen) < CANDIDATES_TIMED):
        best = max(unseen, key=len)
        chosen.append(candidates[unseen.index(best)])
        unseen = [values - best for values in unseen]
    return chosen
