"""Checks on a prepared cohort for what would make its scores look better than they are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from data_prep.audit.confounds import label_predictors
from data_prep.cohort.prepared import Cohort
from data_prep.errors import InputError, exclusion, listing
from data_prep.sampling.signatures import TURNS, Turn, closest, signs_of

# Shares of a signature's bits that may differ. Unrelated pictures differ in about half.
NEAR_COPY = 0.1
RESAVED = 0.03
# Simple shapes can share a signature by chance, so the pixels of a near copy must also correlate this well.
NEAR_CORRELATION = 0.92


@dataclass(frozen=True)
class Finding:
    kind: str  # near_copies, repeated_samples, conflicting_labels or label_predictor
    summary: str  # free of ids and paths
    details: list[str]


def audit(cohort: Cohort) -> list[Finding]:
    """What a person should review. The same pixels under two patients raise InputError."""
    ids = cohort.samples["sample"].tolist()
    patients = cohort.samples.get("patient", cohort.samples["sample"]).tolist()
    labels = cohort.samples["label"].tolist() if "label" in cohort.samples else [""] * len(ids)

    def described(pair: tuple[int, int]) -> str:
        return " and ".join(f"{ids[row]} (patient {patients[row]}{labels[row] and ', '}{labels[row]})" for row in pair)

    copies = _equal_pairs(cohort.pixel_hashes)
    shared = [(a, b) for a, b in sorted({*copies, *_equal_pairs(cohort.scan_hashes)}) if patients[a] != patients[b]]
    if shared:
        raise InputError(
            "The same pixels appear under two patients, so they could be both trained and tested on:\n"
            f"{listing([described(pair) for pair in shared])}\n"
            "Give each pair one patient id, or leave out the copies: "
            + exclusion(dict.fromkeys(ids[later] for _, later in shared))
        )

    near = _near_pairs(cohort, patients)
    conflicts = [(a, b) for a, b in (*copies, *near) if labels[a] != labels[b]]
    findings = [
        Finding(kind, f"{len(pairs)} pair{'s' * (len(pairs) > 1)} of {what}", [described(pair) for pair in pairs])
        for kind, pairs, what in (
            ("near_copies", near, "near copies under different patients. Any that show one patient inflate scores."),
            ("repeated_samples", copies, "identical samples within a patient, which count twice."),
            ("conflicting_labels", conflicts, "copies or near copies with different labels."),
        )
        if pairs
    ]
    return findings + list(_predictor_findings(cohort))


def fingerprints(cohort: Cohort) -> list[str]:
    """Hashes by which `seen_before` knows this cohort's scans again. They hold no ids."""
    signatures = cohort.signatures if cohort.kind == "image" else []
    return sorted({*cohort.scan_hashes, *cohort.pixel_hashes, *(f"like:{signature}" for signature in signatures)})


def seen_before(cohort: Cohort, fingerprints: list[str]) -> list[str]:
    """The samples whose scan is among the fingerprints, though renamed, converted or reoriented."""
    known = set(fingerprints)
    seen = np.array([not known.isdisjoint(own) for own in zip(cohort.scan_hashes, cohort.pixel_hashes, strict=True)])
    signatures = [entry.removeprefix("like:") for entry in fingerprints if entry.startswith("like:")]
    if cohort.kind == "image" and signatures:  # saving as JPEG changes every pixel
        signs, trained_on = signs_of(cohort.signatures), signs_of(signatures)
        for turn in TURNS:
            seen |= closest(turn.of_signs(signs), trained_on)[1] <= RESAVED
    return cohort.samples["sample"][seen].tolist()


def _equal_pairs(hashes: Sequence[str]) -> list[tuple[int, int]]:
    """Each row with the first one that it repeats."""
    rows = defaultdict(list)
    for row, digest in enumerate(hashes):
        rows[digest].append(row)
    return [(first, later) for first, *others in rows.values() for later in others]


def _near_pairs(cohort: Cohort, patients: Sequence[str]) -> list[tuple[int, int]]:
    """Each sample with its closest match under another patient, where that is close."""
    signs, pixels = signs_of(cohort.signatures), cohort.pixels
    groups, pairs = np.unique(patients, return_inverse=True)[1], set()
    # Public sets often come with flipped and turned copies.
    for turn in TURNS if cohort.kind == "image" else [Turn()]:
        others, distances = closest(turn.of_signs(signs), signs, groups)
        for row in np.flatnonzero(distances <= NEAR_COPY).tolist():
            if _correlation(turn.of_pixels(pixels[row]), pixels[other := int(others[row])]) >= NEAR_CORRELATION:
                pairs.add((min(row, other), max(row, other)))
    return sorted(pairs)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    every = 1 + 2 * (first.size // 200_000)
    with np.errstate(invalid="ignore"):  # a flat image correlates with nothing
        return float(np.corrcoef(first.ravel()[::every], second.ravel()[::every])[0, 1])


def _predictor_findings(cohort: Cohort) -> Iterator[Finding]:
    for predictor in label_predictors(cohort.samples):
        yield Finding(
            "label_predictor",
            f"The column {predictor.column!r} alone predicts the label (AUROC {predictor.auroc:.2f}). If it shows in "
            "the pixels, as a site or scanner does, a model can score well without seeing the disease.",
            predictor.counts,
        )
