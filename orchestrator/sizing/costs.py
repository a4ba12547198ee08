"""The cost model of `check` and `init`: from a method's searches and its pace to a run's time and disk space."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import psutil

from orchestrator.search.halving import SearchPlan
from orchestrator.sizing.paces import EncoderPace, LinearPace, NetworkPace, Pace

START_AND_REPORT_SECONDS = 20
TRIAL_SECONDS = 0.03
QUICK_FIT_SECONDS = 0.003  # the driver's, for a fit that shares a trial
WATCHING = 1.04  # an inner fit also predicts its held-out rows as it trains
SECOND_THREAD_WORTH = 0.25  # of a core's first
RECORD_BYTES = 4096
# Two outer folds share a promoted candidate's fit only if both promote it: between all and half of those asked run.
PROMOTED_SHARE_RUN = 0.75


@dataclass(frozen=True)
class Cost:
    """Of one method. Seconds are those of one worker."""

    fits: float
    disk_bytes: float
    peak_gpu_bytes: int = 0
    divisible_seconds: float = 0  # of features and linear fits, which keep every worker busy
    training_seconds: float = 0
    chain_seconds: float = 0  # of the fits that must follow one another, however many workers there are
    long_fits: float = 0  # those that train in full, during the last of which some workers stand idle
    long_fit_seconds: float = 0


def cost_of(searches: list[SearchPlan], repeats: int, pace: Pace, uncached: Callable[[EncoderPace], int]) -> Cost:
    """`searches` are one method's in the first repeat. `uncached` counts the samples that an encoder must still see."""
    if isinstance(pace, LinearPace):
        return _linear_cost(searches, repeats, pace, uncached)
    return _network_cost(searches, repeats, pace)


def wall_seconds(costs: Collection[tuple[Cost, int]]) -> float:
    """Of a run whose samples are prepared, given each method's cost and how many of its fits run at a time."""
    slowing = max(1 if cost.peak_gpu_bytes else _slowing(slots) for cost, slots in costs)
    divisible = sum(cost.divisible_seconds / slots for cost, slots in costs)
    training = sum(cost.training_seconds / slots for cost, slots in costs)
    longest, slots = max(costs, key=lambda pair: pair[0].long_fit_seconds)
    as_long = sum(cost.long_fits for cost, _ in costs if 2 * cost.long_fit_seconds > longest.long_fit_seconds)
    idle = -round(as_long) % slots / slots * longest.long_fit_seconds
    chain = max(cost.chain_seconds for cost, _ in costs)
    return START_AND_REPORT_SECONDS + slowing * (divisible + max(training + idle, chain))


def _slowing(slots: int) -> float:
    """Steps are timed alone on a core, and most laptops show each core as two."""
    cores = min(slots, psutil.cpu_count(logical=False) or slots)
    return slots / (cores + SECOND_THREAD_WORTH * (slots - cores))


def _linear_cost(
    searches: list[SearchPlan], repeats: int, pace: LinearPace, uncached: Callable[[EncoderPace], int]
) -> Cost:
    first = searches[0]
    splits = {split for search in searches for split, _ in search.inner}
    fits = repeats * (len(searches) + len(splits) * len(first.shared))
    encoding = sum(one.building + rows * one.encoding for one in pace.encoders if (rows := uncached(one)))
    samples = len(first.refit.train) + sum(map(len, first.refit.held_out.values()))
    disk = fits * RECORD_BYTES + samples * sum(one.sample_bytes for one in pace.encoders)
    seconds = encoding + fits * (pace.fitting + QUICK_FIT_SECONDS)
    return Cost(fits, disk, pace.peak_gpu_bytes, divisible_seconds=seconds)


def _network_cost(searches: list[SearchPlan], repeats: int, pace: NetworkPace) -> Cost:
    first = searches[0]
    inner_fits, inner_rows, inner_chain = _inner_work(searches)
    splits = {split for search in searches for split, _ in search.inner}
    refitted = [one for one in searches if one.refits]
    models = sum(len(one.inner) if one.averaged else 1 for one in searches)
    tested = sum(map(len, first.refit.held_out.values()))
    validated = sum(map(len, first.inner[0][0].held_out.values())) if first.inner else 0

    trained = WATCHING * inner_rows + sum(one.epoch_size(one.refit) for one in refitted)
    seconds = pace.training * trained + pace.predicting * (inner_fits * validated + models * tested)
    seconds += (inner_fits + models) * pace.building + (inner_fits + len(searches)) * TRIAL_SECONDS
    longest = first.epoch_size(first.refit if refitted or not first.inner else first.inner[0][0])
    chain = pace.training * (longest if first.refits_at_once else WATCHING * inner_chain + first.refits * longest)
    chain += pace.predicting * (validated + tested * models / len(searches))

    fits = repeats * (inner_fits + len(searches))
    kept = [one for one in searches if one.fraction == first.fraction]
    stored = len({split for one in kept for split, _ in one.inner}) if first.averaged else len(kept)
    return Cost(
        fits,
        fits * RECORD_BYTES + stored * pace.weight_bytes,
        pace.peak_gpu_bytes,
        training_seconds=repeats * seconds,
        chain_seconds=chain,
        long_fits=repeats * (len(splits) + len(refitted)),
        long_fit_seconds=pace.training * longest,
    )


def _inner_work(searches: list[SearchPlan]) -> tuple[float, float, float]:
    """The inner fits; the rows that they train on, in full trainings; and those rows along one search's rungs."""
    fits = rows = 0.0
    for number in range(max(len(search.rungs) for search in searches)):
        asked = [
            (search, rung, search.inner[place][0], place)
            for search in searches
            for rung, places in list(search.new_folds())[number : number + 1]
            for place in places
        ]
        uses = Counter(split for _, _, split, _ in asked)
        for search, rung, split, place in asked:
            alone = search.adaptive if number == 0 else rung.candidates
            share = PROMOTED_SHARE_RUN if number and uses[split] > 1 else 1
            count = alone * share + (rung.candidates - alone) / uses[split]
            shorter = [
                one for one in search.rungs if one.budget < rung.budget and place in search.fold_order[: one.folds]
            ]
            fits += count  # a longer fit goes on from a shorter one
            rows += count * (rung.budget - max((one.budget for one in shorter), default=0)) * search.epoch_size(split)
    first = searches[0]
    return fits, rows, sum(rung.budget * first.epoch_size(first.inner[0][0]) for rung, new in first.new_folds() if new)
