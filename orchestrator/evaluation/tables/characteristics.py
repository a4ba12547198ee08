"""Who the patients were, by class. No value that could point at a person, a file or an id is shown."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.inputs.subgroup_columns import check_subgroups
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.tables.groups import SMALLEST_GROUP, category_names, measurements

EVERYONE = ""  # in the class column
COLUMNS = ["column", "value", "class", "patients", "samples", "share", "median", "quartile_1", "quartile_3"]
MOST_COLUMNS = 30
# A column with one of these words in its header is shown only if the study names it.
PRIVATE = (
    r"\w*(name|date|path|file|uid|code)s?|(pat|patient|subject|case|study|scan|record|family)?ids?|mrn|nhs|ssn|no|nr|num"
    r"|number|index|key|accession|record|subject|participant|dob|birth\w*|born|zip|address|street|town|city|phone|e?mail"
    r"|folder|dir|url|notes?|comments?|remarks?|initials|doctor|dr|physician|surgeon|clinician|radiologist|endoscopist"
    r"|reader|rater|annotator|operator|referrer|unnamed|\w+(ologist|grapher)|consultant|nurse|technician|author|user|by"
)
TECHNICAL = r"label|fold|split|region|unit|seed|epoch|unused|mask|p|pred\w*|prob\w*|logits?|calibrated"
PATH_OR_DATE = (
    r"[\\@]|^[/~]|/.*/|\w{3}/\w{3}|\.[a-z]\w{1,3}$|\d+[-/.]\d+[-/.]\d+|\d{5}|\d-[a-z]{3}-\d"
    r"|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*(?:[ .,/-]+\d\d?)?[ .,/-]+(?:19|20)\d\d\b"
)


def characteristic_tables(scored: Scored) -> Tables:
    results, run = scored.results, scored.run
    held_out = results.cases.rows.drop_duplicates("sample").set_index("sample")[["patient", "label"]]
    samples = results.samples.combine_first(held_out).reset_index(drop=True)  # a single split also has others
    parts = [(EVERYONE, samples), *((name, samples[samples["label"] == name]) for name in results.cases.classes)]
    rows: list[dict[str, Any]] = [
        {"column": "", "value": "included", "class": name, "patients": own["patient"].nunique(), "samples": len(own)}
        for name, own in parts
    ]
    if run and run.state.exclusions:
        rows.append({"column": "", "value": "excluded", "class": EVERYONE, **run.state.exclusions})
    for column in characteristic_columns(results):
        rows += [{"column": column} | row for row in _described(samples[column], samples["patient"], parts)]
    return {"characteristics": pd.DataFrame(rows, columns=COLUMNS).astype({"samples": float})}


def characteristic_columns(results: Results) -> list[str]:
    settings, columns = results.settings, list(results.samples.columns)
    if settings.characteristics is not None:
        return check_subgroups(settings.characteristics, columns)
    named = check_subgroups(settings.subgroups, columns)
    return [column for column in columns if column in named or _sounds_safe(column)][:MOST_COLUMNS]


def _sounds_safe(header: str) -> bool:
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", header).casefold())
    return words not in ([], ["patient"]) and not any(re.fullmatch(f"{PRIVATE}|{TECHNICAL}", word) for word in words)


def _described(
    values: pd.Series, patients: pd.Series, parts: list[tuple[str, pd.DataFrame]]
) -> Iterator[dict[str, Any]]:
    text = values.fillna("").astype(str).str.strip()
    numbers = measurements(text, more_values_than=6)
    if numbers is None:
        if not text.drop_duplicates().str.contains(PATH_OR_DATE, case=False).any() and text.any():
            yield from _counts(category_names(text, patients), parts)
    elif not _are_ids(text, numbers, patients) and patients[numbers.notna()].nunique() >= SMALLEST_GROUP:
        yield from _quartiles(numbers, parts)
        yield from _counts(pd.Series("(no number)", numbers.index).where(numbers.isna()).astype("category"), parts)


def _are_ids(text: pd.Series, numbers: pd.Series, patients: pd.Series) -> bool:
    """Whole numbers that are long, padded with zeros, or different for nearly every patient."""
    known = numbers.dropna()
    unique = known.nunique() > 0.95 * patients[known.index].nunique()
    return bool((known % 1 == 0).all() and (unique or known.median() >= 10_000 or text.str.match(r"0\d").any()))


def _counts(names: pd.Series, parts: list[tuple[str, pd.DataFrame]]) -> Iterator[dict[str, Any]]:
    for value in names.cat.categories:
        for name, own in parts:
            held, total = own["patient"][names[own.index] == value], own["patient"].nunique()
            counts = {"patients": held.nunique(), "samples": len(held)}
            yield {"value": value, "class": name, **counts, "share": held.nunique() / total if total else np.nan}


def _quartiles(numbers: pd.Series, parts: list[tuple[str, pd.DataFrame]]) -> Iterator[dict[str, Any]]:
    """Rounded to at most a tenth of the spread, as a median is one patient's own number."""
    spread = np.ptp(numbers.quantile([0.25, 0.75])) or numbers.std()
    decimals = -int(np.floor(np.log10(spread / 10)))
    for name, own in parts:
        each = numbers[own.index].groupby(own["patient"]).mean().dropna()
        middle = each.quantile([0.5, 0.25, 0.75]).round(decimals) if len(each) >= SMALLEST_GROUP else [np.nan] * 3
        yield {"value": "", "class": name, "patients": len(each), **dict(zip(COLUMNS[-3:], middle, strict=True))}
