"""Checks on a prepared cohort for what would make its scores look better than they are."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from data_prep.audit.confounds import label_predictors
from data_prep.audit.copies import equal_pairs, near_pairs
from data_prep.cohort.prepared import Cohort
from data_prep.errors import InputError, exclusion, listing

FindingKind = Literal["near_copies", "repeated_samples", "conflicting_labels", "label_predictor"]


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    summary: str  # free of ids and paths
    details: list[str]


def audit(cohort: Cohort) -> list[Finding]:
    """What a person should review. The same pixels under two patients raise InputError."""
    ids = cohort.samples["sample"].tolist()
    patients = cohort.samples.get("patient", cohort.samples["sample"]).tolist()
    labels = cohort.samples["label"].tolist() if "label" in cohort.samples else [""] * len(ids)

    def described(pair: tuple[int, int]) -> str:
        return " and ".join(f"{ids[row]} (patient {patients[row]}{labels[row] and ', '}{labels[row]})" for row in pair)

    copies = equal_pairs(cohort.pixel_hashes)
    shared = [(a, b) for a, b in sorted({*copies, *equal_pairs(cohort.scan_hashes)}) if patients[a] != patients[b]]
    if shared:
        raise InputError(
            "The same pixels appear under two patients, so they could be both trained and tested on:\n"
            f"{listing([described(pair) for pair in shared])}\n"
            "Give each pair one patient id, or leave out the copies: "
            + exclusion(dict.fromkeys(ids[later] for _, later in shared))
        )

    near = near_pairs(cohort, patients)
    conflicts = [(a, b) for a, b in (*copies, *near) if labels[a] != labels[b]]
    kinds: list[tuple[FindingKind, list[tuple[int, int]], str]] = [
        ("near_copies", near, "near copies under different patients. Any that show one patient inflate scores."),
        ("repeated_samples", copies, "identical samples within a patient, which count twice."),
        ("conflicting_labels", conflicts, "copies or near copies with different labels."),
    ]
    findings = [
        Finding(kind, f"{len(pairs)} pair{'s' * (len(pairs) > 1)} of {what}", [described(pair) for pair in pairs])
        for kind, pairs, what in kinds
        if pairs
    ]
    return findings + list(_predictor_findings(cohort))


def _predictor_findings(cohort: Cohort) -> Iterator[Finding]:
    for predictor in label_predictors(cohort.samples):
        yield Finding(
            "label_predictor",
            f"The column {predictor.column!r} alone predicts the label (AUROC {predictor.auroc:.2f}). If it shows in "
            "the pixels, as a site or scanner does, a model can score well without seeing the disease.",
            predictor.counts,
        )
