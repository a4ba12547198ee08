"""`check`: validate and audit a study, and say what it can detect and what it will cost."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from filelock import FileLock

from data_prep.allocation import usable_cores
from data_prep.cohort.cache import cache_part
from data_prep.cohort.prepared import COHORT_FILES, QC_FILE, Cohort
from data_prep.errors import InputError
from data_prep.owned_folder import OwnedFolder
from orchestrator.evaluation.cases import Cases
from orchestrator.observer import Observer
from orchestrator.progress import duration
from orchestrator.report.text.power import power_text
from orchestrator.search.fits import FitMaker
from orchestrator.search.folds import folds_table
from orchestrator.search.halving import SearchPlan
from orchestrator.search.study_plan import StudyPlan
from orchestrator.study.schema import Study
from trainables.contract.request import SettingValues
from trainables.devices.description import gpu_share_for, torch_bytes_for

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
    peak_gpu_bytes: int


def check_study(study: Study, observer: Observer, workers: int | None) -> Iterator[str]:
    """Lines for a person, each as soon as it is known."""
    plan = StudyPlan.of(study)
    with _prepared_in_cache(plan, observer, workers) as cohort:
        plan = plan.audited(cohort)
        plan.check_recipes(cohort)
        yield from _described(plan, cohort)
        findings = plan.audit.findings
        yield f"Audit: {len(findings) or 'no'} finding(s)."
        for finding in findings:
            yield f"  {finding.summary}"
            yield from (f"    {line}" for line in finding.details[:DETAILS_SHOWN])
            if len(finding.details) > DETAILS_SHOWN:
                yield f"    and {len(finding.details) - DETAILS_SHOWN} more, which `prepare` lists in run.json"
            yield from (f"    {line}" for line in finding.advice.splitlines())
        yield _power(plan, cohort)
        yield from _estimated(plan, cohort, workers)


@contextmanager
def _prepared_in_cache(plan: StudyPlan, observer: Observer, workers: int | None) -> Iterator[Cohort]:
    """What a failure leaves to be looked at, or a kill leaves behind, is private and outside version control."""
    place = OwnedFolder(cache_part(plan.study.data.cache, "check"))
    with FileLock(place.lock_file(".lock")):
        cohort = plan.prepare(place.root / "prepared", observer, workers)
        try:
            yield cohort
        finally:
            for name in set(COHORT_FILES) - {QC_FILE}:
                OwnedFolder(cohort.folder).remove(name)


def _described(plan: StudyPlan, cohort: Cohort) -> Iterator[str]:
    samples, study, folds = cohort.samples, plan.study, plan.folds[0]
    counts = ", ".join(f"{count} {label}" for label, count in sorted(Counter(samples["label"]).items()))
    yield f"{len(samples)} {cohort.kind}s of {samples['patient'].nunique()} patients: {counts}."
    for outer in folds.outer_folds:
        test = samples[folds.fold == outer]
        counts = ", ".join(f"{count} {label}" for label, count in sorted(Counter(test["label"]).items()))
        yield f"  outer fold {folds.name_of(outer)} holds out {test['patient'].nunique()} patients: {counts}"
    fractions = ", ".join(f"{fraction:.0%}" for fraction in study.label_fractions)
    if len(study.label_fractions) > 1:
        fractions += ", each trained for " + ("as many steps as all labels" if study.equal_steps else "the same epochs")
    yield f"Label fractions {fractions}; {study.folds.repeats} repeat(s)."
    for name, method in study.methods.items():
        searches = [one for one in plan.searches if one.method == name]
        search = searches[0]
        rungs = ", then ".join(f"{rung.candidates} at {rung.budget:.0%} of the epochs" for rung in search.rungs)
        searched = f"{', '.join(method.ranges)} on {len(search.inner)} inner folds; candidates: {rungs}"
        if method.ranges and search.rungs:
            yield f"  {name} searches {searched}"
        else:
            yield f"  {name} searches nothing; {_validation(searches, study)}"


def _validation(searches: list[SearchPlan], study: Study) -> str:
    if all(search.inner for search in searches):
        decline = " (`search: {validate_fixed: false}` saves those fits)" if study.folds.refit else ""
        return f"{len(searches[0].inner)} inner fold(s) give its threshold and calibration{decline}"
    why = "too few outer folds or patients for inner folds" if study.search.validate_fixed else "no inner fits"
    return f"with {why}, it may get no threshold or calibration"


def _power(plan: StudyPlan, cohort: Cohort) -> str:
    held_out = folds_table(cohort.samples, plan.folds[:1]).dropna(subset="outer").astype({"outer": int})
    cases = Cases.in_order(held_out, cohort.classes, cohort.positive)
    return power_text(cases, plan.study.folds.repeats, redrawn="fold" not in cohort.samples)


def _estimated(plan: StudyPlan, cohort: Cohort, workers: int | None) -> Iterator[str]:
    from trainables.devices import hardware

    study, resources = plan.study, plan.study.resources
    # Timed with the whole card, to learn what share a fit needs.
    whole_card = resources.gpus_per_fit and 1.0
    with hardware.borrowed(resources.cpus_per_fit, whole_card), hardware.determinism_warnings() as unrepeatable:
        here = hardware.describe()
        maker = FitMaker(study, cohort, here.precision if study.precision == "auto" else study.precision)
        costs = {name: _cost([one for one in plan.searches if one.method == name], maker) for name in study.methods}
    if here.gpu_fault:
        yield f"No GPU can be used here, so the estimate is for the CPU. {here.gpu_fault}"
    yield from unrepeatable
    most = min(max(1, usable_cores() // resources.cpus_per_fit), workers or 2**31)
    slots = unpacked = dict.fromkeys(costs, most)
    if here.gpu_bytes:
        cards = hardware.cards()
        slots, unpacked = {}, dict.fromkeys(costs, min(most, cards))
        yield f"Fits will use {cards} x {here.device}, of {here.gpu_bytes / 1e9:.1f} GB each."
        for name, cost in costs.items():
            share = _gpu_share(resources.gpus_per_fit, cost.peak_gpu_bytes, here.gpu_bytes)
            slots[name] = min(most, cards * int(1 / share + 1e-9))
            needs = f"{cost.peak_gpu_bytes / 1e9:.1f} GB"
            yield f"  {name} needs {needs} a fit, and gets {share:g} of a card: {slots[name]} at a time"
    # Fits that share a card overlap fully if they are small, and not at all if one keeps it busy.
    span = " to ".join(dict.fromkeys(duration(_wall_seconds(costs, at_once)) for at_once in (slots, unpacked)))
    at_once = " to ".join(map(str, sorted({min(slots.values()), max(slots.values())})))
    disk = sum(cost.disk_bytes for cost in costs.values()) + cohort.pixels.nbytes
    yield (
        f"Estimate: {sum(cost.fits for cost in costs.values()):,.0f} fits, {span} with {at_once} at a time on "
        f"{here.device} in {maker.precision}, and {disk / 1e6:,.1f} MB of disk for the finished run."
    )


def _gpu_share(asked: float | None, peak_bytes: int, card_bytes: int) -> float:
    """As in a run, where a share that proves too small is doubled."""
    share = asked or gpu_share_for(peak_bytes, card_bytes)
    while share < 1 and torch_bytes_for(share, card_bytes) < peak_bytes:
        share = min(1.0, 2 * share)
    return share


def _wall_seconds(costs: dict[str, Cost], at_once: dict[str, int]) -> float:
    shared_out = sum(cost.seconds / at_once[name] for name, cost in costs.items())
    return max(shared_out, *(cost.chain_seconds for cost in costs.values())) + START_AND_REPORT_SECONDS


def _cost(searches: list[SearchPlan], maker: FitMaker) -> Cost:
    """One method's, from timed steps of a few of its candidates, scaled by samples and epochs."""
    from trainables.devices import hardware
    from trainables.training.timing import seconds_per_fit

    first = searches[0]
    candidates = _varied(first.shared)
    timed = [maker.fit(first.method, one, 1.0, first.fraction, first.refit, keep=True) for one in candidates]
    hardware.peak_gpu_bytes()  # starts the count afresh
    try:
        measured = np.array([seconds_per_fit(fit.request, maker.cohort.pixels) for fit in timed])
    except RuntimeError as error:
        if not hardware.is_out_of_gpu_memory(error):
            raise
        raise InputError(
            f"A fit of {first.method} runs out of GPU memory with the whole card. Lower its batch_size or the "
            "samples' size, or use a larger card. `nvidia-smi` shows whether another program holds memory. "
            f"PyTorch said: {error}"
        ) from error
    (seconds, weights), slowest = measured.mean(axis=0), measured[:, 0].max()
    refit = maker.study.folds.refit  # without one, the tested model starts from the end of its inner fit
    fits, work = float(len(searches)), float(refit * sum(search.epoch_size(search.refit) for search in searches))
    uses = Counter(split for search in searches for split, _ in search.inner)
    for search in searches:
        for split, _ in search.inner:
            for number, rung in enumerate(search.rungs):
                alone = search.adaptive if number == 0 else rung.candidates
                share = PROMOTED_SHARE_RUN if number and uses[split] > 1 else 1
                count = alone * share + (rung.candidates - alone) / uses[split]
                fits += count
                work += count * rung.budget * search.epoch_size(split)
    disk = len(searches) * weights + fits * RECORD_BYTES
    samples = first.epoch_size(first.refit)
    chain = refit * samples + sum(rung.budget * first.epoch_size(first.inner[0][0]) for rung in first.rungs)
    total = seconds * work / samples + fits * TRIAL_SECONDS
    return Cost(fits, total, slowest * chain / samples, disk, hardware.peak_gpu_bytes())


def _varied(candidates: list[SettingValues]) -> list[SettingValues]:
    """A few that cover the most values of the settings. Real numbers, such as a rate, hardly change a step's time."""
    unseen = [{(name, str(value)) for name, value in one.items() if type(value) is not float} for one in candidates]
    chosen: list[SettingValues] = []
    while not chosen or (any(unseen) and len(chosen) < CANDIDATES_TIMED):
        best = max(unseen, key=len)
        chosen.append(candidates[unseen.index(best)])
        unseen = [values - best for values in unseen]
    return chosen
