"""Checks on a prepared cohort for what would make its scores look better than they are."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from data_prep.audit.confounds import label_predictors
from data_prep.audit.copies import Pair, equal_pairs, near_pairs
from data_prep.audit.groups import leaders, units_of
from data_prep.cohort.prepared import Cohort
from data_prep.errors import InputError, exclusion, listing

FindingKind = Literal["near_copies", "look_alikes", "repeated_samples", "conflicting_labels", "label_predictor"]
LOOK_ALIKES = (
    "scans look alike, but chain into groups too large to be copies, so their patients count as separate. "
    "Any that do show one patient inflate scores."
)


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    summary: str  # free of ids and paths
    details: list[str]
    advice: str = ""  # may name samples


@dataclass(frozen=True)
class Audit:
    findings: list[Finding]
    units: list[str]  # for each sample, what folds, fractions and resamples keep whole: see `units_of`
    pairs: pd.DataFrame  # a row for each pair of samples in a finding, as audit.csv has it


def audit(cohort: Cohort, near_copies: Literal["group", "ignore"] = "group") -> Audit:
    """What a person should review, and the units. The same pixels under two patients raise InputError."""
    cases = _Cases(cohort.samples)
    repeats = equal_pairs(cohort.pixel_hashes)
    shared = [pair for pair in sorted({*repeats, *equal_pairs(cohort.scan_hashes)}) if cases.across_patients(pair)]
    if shared:
        raise InputError(_refusal(cases, shared, repeats))

    near, alike = near_pairs(cohort, cases.patients)
    near = [pair for pair in near if cohort.pixel_hashes[pair.first] != cohort.pixel_hashes[pair.second]]
    across = [pair for pair in near if cases.across_patients(pair)]
    units = units_of(cases.patients, (pair.rows for pair in across)) if near_copies == "group" else cases.patients
    conflicts = [pair for pair in (*repeats, *near) if cases.in_conflict(pair)]
    kinds: list[tuple[FindingKind, list[Pair], str, str]] = [
        ("near_copies", across, f"near copies under different patients. {_effect(cases.patients, units)}", ""),
        ("repeated_samples", repeats, "identical samples within a patient, which count twice.", ""),
        ("conflicting_labels", conflicts, "copies or near copies with different labels.", _both_out(cases, conflicts)),
        ("look_alikes", alike, LOOK_ALIKES, ""),
    ]
    findings = [
        Finding(kind, f"{_counted(len(pairs), 'pair')} of {what}", list(map(cases.described, pairs)), advice)
        for kind, pairs, what, advice in kinds
        if pairs
    ]
    table = _pairs_table(cases, units, [(kind, pair) for kind, pairs, _, _ in kinds for pair in pairs])
    return Audit([*findings, *_predictor_findings(cohort)], units, table)


class _Cases:
    """A manifest for prediction may have neither patients nor labels."""

    def __init__(self, samples: pd.DataFrame) -> None:
        self.ids: list[str] = samples["sample"].tolist()
        self.patients: list[str] = samples.get("patient", samples["sample"]).tolist()
        self.labels: list[str] = samples["label"].tolist() if "label" in samples else [""] * len(samples)

    def across_patients(self, pair: Pair) -> bool:
        return self.patients[pair.first] != self.patients[pair.second]

    def in_conflict(self, pair: Pair) -> bool:
        return pair.same_place and self.labels[pair.first] != self.labels[pair.second]

    def described(self, pair: Pair) -> str:
        return " and ".join(
            f"{self.ids[row]} (patient {', '.join(filter(None, (self.patients[row], self.labels[row])))})"
            for row in pair.rows
        )


def _refusal(cases: _Cases, shared: list[Pair], repeats: list[Pair]) -> str:
    leader = leaders(len(cases.ids), (pair.rows for pair in repeats))
    disputed = {leader[pair.first] for pair in repeats if cases.in_conflict(pair)}
    left_out = {pair.second for pair in shared} | {row for row, first in enumerate(leader) if first in disputed}
    mend = (
        "Some of these copies have different labels, so keeping one would pick a label at random. Mend the labels, "
        "or leave out both sides of those pairs, and one side of any other"
        if disputed
        else "Give each pair one patient id, or leave out the copies"
    )
    return (
        "The same pixels appear under two patients, so they could be both trained and tested on:\n"
        f"{listing(list(map(cases.described, shared)))}\n"
        f"{mend}: {exclusion(cases.ids[row] for row in sorted(left_out))}"
    )


def _effect(patients: list[str], units: list[str]) -> str:
    sizes = pd.Series(patients).groupby(units).nunique()
    if (groups := sizes[sizes > 1]).empty:
        return "The study sets `near_copies: ignore`, so any that show one patient inflate its scores."
    return (
        f"They join {groups.sum()} patients into {_counted(len(groups), 'group')}, of at most {groups.max()}. "
        "Each group counts as one patient in folds, label fractions and resampling."
    )


def _both_out(cases: _Cases, conflicts: list[Pair]) -> str:
    rows = sorted({row for pair in conflicts for row in pair.rows})
    return f"Mend the labels, or leave out both sides of each pair: {exclusion(cases.ids[row] for row in rows)}"


def _pairs_table(cases: _Cases, units: list[str], pairs: list[tuple[FindingKind, Pair]]) -> pd.DataFrame:
    facts = {"sample": cases.ids, "patient": cases.patients, "label": cases.labels, "unit": units}
    return pd.DataFrame(
        [
            (kind, pair.agreement, *(values[row] for row in pair.rows for values in facts.values()))
            for kind, pair in pairs
        ],
        columns=["finding", "agreement", *(f"{name}_{side}" for side in "ab" for name in facts)],
    )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _predictor_findings(cohort: Cohort) -> Iterator[Finding]:
    for predictor in label_predictors(cohort.samples):
        yield Finding(
            "label_predictor",
            f"The column {predictor.column!r} alone predicts the label (AUROC {predictor.auroc:.2f}). If it shows in "
            "the pixels, as a site or scanner does, a model can score well without seeing the disease.",
            predictor.counts,
        )
