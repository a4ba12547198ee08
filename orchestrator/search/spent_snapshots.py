"""Snapshots that no fit of the study can use any more, so that they do not pile up over repeats and fractions."""

from orchestrator.search.schedule import Schedule
from trainables.contract.request import snapshot_prefix


def spent_snapshots(schedule: Schedule) -> tuple[str, ...]:
    """How their names begin. Methods share stages, so a fraction's are spent once all its methods have their models."""
    unfinished = {(one.plan.repeat, one.plan.fraction) for one in schedule.searches if not schedule.refit_record(one)}
    lineages = {
        fit.request.lineage
        for fit in schedule.fits.values()
        if fit.method not in schedule.linear and (fit.split.repeat, fit.fraction) not in unfinished
    }
    return tuple(map(snapshot_prefix, lineages))
