"""`check`: validate and audit a study, and say what it can detect and what it will cost."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from data_prep.cohort.cache import cache_part
from data_prep.cohort.prepared import COHORT_FILES, QC_FILE, Cohort
from data_prep.owned_folder import OwnedFolder
from orchestrator.evaluation.cases import Cases
from orchestrator.execution.start import offered_cpus
from orchestrator.execution.versions import deciding_code
from orchestrator.observer import Observer
from orchestrator.progress import duration
from orchestrator.report.text.power import power_text
from orchestrator.report.wording import listed
from orchestrator.search.fits import FitMaker
from orchestrator.search.folds import folds_table
from orchestrator.search.gathering import uncached_samples
from orchestrator.search.halving import SearchPlan
from orchestrator.search.study_plan import StudyPlan
from orchestrator.sizing.costs import Cost, cost_of, wall_seconds
from orchestrator.sizing.paces import EncoderPace, stopwatch
from orchestrator.study.schema import Study
from trainables.devices.description import gpu_share_for, torch_bytes_for

DETAILS_SHOWN = 20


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
    for name, method in study.fitted_methods.items():
        searches = [one for one in plan.searches if one.method == name]
        search = searches[0]
        rungs = ", then ".join(
            f"{rung.candidates} at {rung.budget:.0%} of the epochs" + f" on {rung.folds} fold(s)" * search.screens
            for rung, new in search.new_folds()
            if new
        )
        searched = f"{', '.join(method.ranges)} on {len(search.inner)} inner folds; candidates: {rungs}"
        if method.ranges and search.rungs:
            yield f"  {name} searches {searched}"
        else:
            yield f"  {name} searches nothing; {_validation(searches, study)}"
    for name, members in study.ensembles.items():
        yield f"  {name} combines {listed(members)}, with no training"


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
    study, resources, costs = plan.study, plan.study.resources, dict[str, Cost]()
    with stopwatch(study, cohort.pixels, len(cohort.classes), downloads=True) as watch:
        for name, method in study.fitted_methods.items():
            searches = [one for one in plan.searches if one.method == name and one.repeat == 0]
            pace = watch.pace(method, searches[0])
            costs[name] = cost_of(searches, study.folds.repeats, pace, partial(_uncached, study, cohort, searches[0]))
    here = watch.hardware
    if here.gpu_fault:
        yield f"No GPU can be used here, so the estimate is for the CPU. {here.gpu_fault}"
    yield from watch.warnings
    most = min(max(1, offered_cpus(resources.cpus_per_fit) // resources.cpus_per_fit), workers or 2**31)
    slots = unpacked = dict.fromkeys(costs, most)
    if here.gpu_bytes:
        slots, unpacked = dict(slots), dict(slots)
        yield f"Fits will use {watch.cards} x {here.device}, of {here.gpu_bytes / 1e9:.1f} GB each."
        for name, cost in costs.items():
            if cost.peak_gpu_bytes:
                share = _gpu_share(resources.gpus_per_fit, cost.peak_gpu_bytes, here.gpu_bytes)
                slots[name], unpacked[name] = min(most, watch.cards * int(1 / share + 1e-9)), min(most, watch.cards)
                needs = f"{cost.peak_gpu_bytes / 1e9:.1f} GB"
                yield f"  {name} needs {needs} a fit, and gets {share:g} of a card: {slots[name]} at a time"
    # Fits that share a card overlap fully if they are small, and not at all if one keeps it busy.
    times = (wall_seconds([(cost, at_once[name]) for name, cost in costs.items()]) for at_once in (slots, unpacked))
    span = " to ".join(dict.fromkeys(map(duration, times)))
    at_once = " to ".join(map(str, sorted({min(slots.values()), max(slots.values())})))
    disk = sum(cost.disk_bytes for cost in costs.values()) + cohort.pixels.nbytes
    yield (
        f"Estimate: {sum(cost.fits for cost in costs.values()):,.0f} fits, {span} with {at_once} at a time on "
        f"{here.device} in {watch.precision}, and {disk / 1e6:,.1f} MB of disk for the finished run."
    )


def _uncached(study: Study, cohort: Cohort, search: SearchPlan, encoder: EncoderPace) -> int:
    """The samples whose features no earlier run has left in the cache."""
    with TemporaryDirectory() as scratch:
        maker = FitMaker(study, cohort, "float32", deciding_code(), run=Path(scratch))
        encoding = maker.fit(search.method, encoder.settings, 1.0, search.fraction, search.refit, keep=False).encoding
    assert encoding
    return uncached_samples(encoding, cohort, study.data.cache)


def _gpu_share(asked: float | None, peak_bytes: int, card_bytes: int) -> float:
    """As in a run, where a share that proves too small is doubled."""
    share = asked or gpu_share_for(peak_bytes, card_bytes)
    while share < 1 and torch_bytes_for(share, card_bytes) < peak_bytes:
        share = min(1.0, 2 * share)
    return share
