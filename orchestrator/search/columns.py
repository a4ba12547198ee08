"""The manifest's columns that linear methods read: finding them, and refusing those that cannot be used."""

import difflib
import fnmatch
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.errors import InputError, listing
from data_prep.manifest.headers import header_key
from data_prep.manifest.samples import Manifest
from data_prep.settings import DataSettings
from orchestrator.hashing import digest
from orchestrator.search.column_faults import (
    ambiguous_number,
    has_decimal_commas,
    identifier,
    mixed_cells,
    stand_in_for_gaps,
)
from orchestrator.search.restated_labels import Outcome
from orchestrator.study.methods import Method
from orchestrator.study.ranges import Range
from orchestrator.study.schema import Study
from trainables.linear.cells import GAP, read_cells

NOT_EVIDENCE = {
    "label": "is the label itself",
    "sample": "is the samples' id",
    "patient": "is the patients' id",
    "fold": "assigns the folds",
    "path": "names files",
    "mask": "names files",
}


def columns_read(method: Method) -> list[str]:
    """By any of its candidates. Its recipe is not opened: a linear one is known by having these two settings."""
    if not {"columns", "strength"} <= set(method.settings):
        return []
    written = method.settings["columns"]
    lists = written.values if isinstance(written, Range) else [written]
    return list(dict.fromkeys(str(name) for names in lists if isinstance(names, list | tuple) for name in names))


def matching(name: str, headers: Iterable[str]) -> list[str]:
    """The headers that a name with `*` stands for, in an order of their own. One that is so named, as T2*, wins."""
    if "*" not in (wanted := header_key(name)):
        return []
    keys = {header: key for header in sorted(headers) if (key := header_key(header)) not in NOT_EVIDENCE}
    pattern = wanted.replace("[", "[[]").replace("?", "[?]")
    return [] if wanted in keys.values() else [one for one, key in keys.items() if fnmatch.fnmatchcase(key, pattern)]


def with_columns_named(method: Method, samples: pd.DataFrame) -> Method:
    """Each column by name and once, so that neither a run nor a model depends on what a later manifest holds."""

    def named(written: Sequence[str]) -> list[str]:
        names = [one for name in written for one in matching(name, samples.columns) or [name]]
        headers = _headers(samples, names)[0]
        return list({headers.get(name, name): name for name in names}.values())

    if not columns_read(method):
        return method
    written = method.settings["columns"]
    columns = Range("choice", tuple(map(named, written.values))) if isinstance(written, Range) else named(written)
    return Method(method.recipe, {**method.settings, "columns": columns})


def cells_of(table: pd.DataFrame, columns: Sequence[str], source: Path) -> np.ndarray:
    """The text of these columns, (rows, columns), however their headers are spelt."""
    headers, faults = _headers(table, columns)
    if "sample" in table:
        places = [f"sample {sample}" for sample in table["sample"]]
    else:
        places = [f"row {number}" for number in table.index]
    texts = table[list(headers.values())].fillna("").astype(str).to_numpy(object)
    commas = has_decimal_commas(texts)
    for header, column in zip(headers.values(), texts.T, strict=True):
        fault = ambiguous_number(column, places, beside_decimal_commas=commas)
        if fault := fault or stand_in_for_gaps(column, read_cells(column), places):
            faults.append(f"{header!r} {fault}")
    if faults:
        raise InputError(f"The columns of {source} cannot be used:\n{listing(faults)}")
    return texts


def cells_hash(samples: pd.DataFrame, study: Study) -> str | None:
    """Of what the cells that a study reads mean. None if it reads none."""
    names = [name for method in study.methods.values() for name in columns_read(method)]
    if not (headers := sorted(set(_headers(samples, names)[0].values()), key=lambda one: (header_key(one), one))):
        return None
    return digest(read_cells(samples[headers].to_numpy(object))["name"].tobytes().hex())


def check_columns(study: Study, manifest: Manifest) -> None:
    """Raise one InputError that lists every column that a method must not, or cannot, learn from."""
    read = {name: columns for name, method in study.methods.items() if (columns := columns_read(method))}
    faults = [
        f"methods.{method}.columns: {fault}"
        for method, columns in read.items()
        for fault in _faults(columns, manifest, study.data)
    ]
    if faults:
        raise InputError(f"Some columns of {study.data.manifest} cannot be used:\n{listing(faults)}")


def _faults(columns: list[str], manifest: Manifest, data: DataSettings) -> Iterator[str]:
    roles = {role: role for role in NOT_EVIDENCE if role not in data.columns}
    roles |= {header_key(header): role for role, header in data.columns.items() if role in NOT_EVIDENCE}
    roles |= {header_key(channel): "path" for channel in data.channels}
    roles |= {role: role for role in ("label", "sample", "patient", "fold")}
    for name in columns:
        if role := roles.get(header_key(name)):
            yield f"{name!r} {NOT_EVIDENCE[role]}, so no model may learn from it. Remove it from the list"
    samples = manifest.samples
    headers, unfound = _headers(samples, [name for name in columns if header_key(name) not in roles])
    yield from unfound
    places = [f"row {source.rows[0]}" for source in manifest.sources]
    outcome = Outcome(samples["label"], samples["patient"], manifest.positive)
    commas = has_decimal_commas(samples[list(headers.values())].to_numpy(object))
    for header in dict.fromkeys(headers.values()):
        texts = samples[header].to_numpy(object)
        cells = read_cells(texts)
        if (cells["name"] == GAP).all():
            yield f"{header!r} has no value in any row. Fill it in, or remove it from the list"
        elif fault := (
            ambiguous_number(texts, places, beside_decimal_commas=commas)
            or mixed_cells(texts, cells, places)
            or stand_in_for_gaps(texts, cells, places)
        ):
            yield f"{header!r} {fault}"
        elif fault := identifier(header, texts, cells, outcome.patients) or outcome.restated_by(texts, cells):
            yield f"{header!r} {fault}. Remove it from the list"
        elif fault := outcome.recorded_by(header, cells):
            yield f"{header!r} {fault}"


def _headers(table: pd.DataFrame, columns: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The header of each name that has one, and the faults of the others."""
    by_key: dict[str, list[str]] = {}
    for header in table.columns:
        by_key.setdefault(header_key(header), []).append(header)
    headers, faults = {}, []
    for name in columns:
        found = [name] if name in table else by_key.get(header_key(name), [])
        if len(found) == 1:
            headers[name] = found[0]
        elif found:
            faults.append(f"the columns {found} could each be {name!r}. Rename all but one")
        else:
            usable = {key: spelt[0] for key, spelt in by_key.items() if key not in NOT_EVIDENCE}
            faults.append(_unknown(name, usable))
    return headers, faults


def _unknown(name: str, usable: dict[str, str]) -> str:
    key = header_key(name)
    near = [*difflib.get_close_matches(key, usable), *(other for other in usable if key in other)]
    if "," in name:
        advice = f"Several columns go in brackets: [{name}]"
    elif near:
        advice = f"Did you mean {' or '.join(repr(usable[one]) for one in list(dict.fromkeys(near))[:3])}?"
    else:
        advice = f"There are: {', '.join(list(usable.values())[:30]) or 'none'}{', ...' * (len(usable) > 30)}"
    return f"there is no column {name!r}. {advice}"
