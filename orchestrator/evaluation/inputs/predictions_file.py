"""Predictions made anywhere, checked for all that would make their scores wrong."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from data_prep.errors import InputError
from data_prep.manifest.naming import label_key, mangled_ids, patients_spelt_alike, tidy, usual_spellings
from orchestrator.evaluation.cases import Cases, Results
from orchestrator.evaluation.inputs.probability_columns import class_columns, read_probabilities, shares_of
from orchestrator.evaluation.inputs.subgroup_columns import check_subgroups
from orchestrator.evaluation.inputs.user_tables import conflicts, empty_cells, read_with_roles, refuse, repeated_rows
from orchestrator.study.report_settings import ReportSettings

ROLES = {
    "method": ("model",),
    "fraction": (),
    "repeat": (),
    "outer": ("fold",),
    "sample": (),
    "patient": (),
    "label": (),
}
PART_HEADERS = ("split", "set", "subset", "part", "partition", "phase", "outer")
NOT_HELD_OUT = r"(train(ing)?|trainval|val(id(ation)?)?|dev(elopment)?|tun(e|ing)|inner)([\W_\d].*|set)?"
HELD_OUT = r"(test(ing)?|h[eo]ld[\W_]?out|external|outer)([\W_\d].*|set)?"
DEFAULTS = {"method": "model", "fraction": "1", "repeat": "0", "outer": "0"}
MOST_ARMS = 200


@dataclass(frozen=True)
class PredictionsFile:
    results: Results
    has_patient_ids: bool
    renumbered: list[str]  # the columns whose names became numbers


def read_predictions(
    path: Path, positive: str | None, baseline: str | None, settings: ReportSettings, one_row_per_patient: bool
) -> PredictionsFile:
    table = read_with_roles(path, ROLES, needed=["label"])
    refuse(path, empty_cells(table, list(ROLES)))
    has_patient_ids, renumbered = "patient" in table, []
    table = _with_ids(path, table, one_row_per_patient)
    table["label"] = table["label"].map(label_key).map(usual_spellings(table["label"]))
    columns, positive = class_columns(path, table, positive)
    classes = sorted(columns)

    probabilities, faults = read_probabilities(table, columns)
    fractions = shares_of(table["fraction"])
    faults += [
        f"row {row}: the fraction {text!r} is not above 0 and at most 1 (or 100%)"
        for row, text in table["fraction"][~fractions.between(0, 1, "right")].items()
    ]
    refuse(path, faults)
    table["fraction"] = fractions
    refuse(path, _design_faults(table))
    for column in ("repeat", "outer"):
        if table[column].str.fullmatch(r"[0-9]{1,9}(\.0*)?").all():
            table[column] = table[column].astype(float).astype(int)
        else:
            table[column] = pd.factorize(table[column], sort=True)[0]
            renumbered.append(column)

    extras = table.drop(columns=[*DEFAULTS, *filter(None, columns.values())])
    table = pd.concat([table[list(ROLES)], probabilities], axis=1)
    cases = Cases.in_order(table.drop_duplicates(["repeat", "sample"]), classes, positive)
    if len(cases.rows.drop_duplicates(["repeat", "patient"])) < 2 * len(cases.folds):
        raise InputError(
            f"{path} has {cases.patient_count} patients in {len(cases.folds)} outer folds, too few to score each fold. "
            "For leave-one-out predictions, remove the outer column to score them together."
        )
    arms = [
        cases.arm(method, share, cases.align(rows)) for (method, share), rows in table.groupby(["method", "fraction"])
    ]
    methods = list(table["method"].unique())
    arms.sort(key=lambda arm: methods.index(arm.method))
    if baseline is not None and tidy(baseline) not in methods:
        raise InputError(f"The baseline {baseline!r} is not one of the methods in {path}: {methods}.")
    results = Results(
        cases,
        arms,
        baseline=methods[0] if baseline is None else tidy(baseline),
        samples=_sample_columns(path, extras, settings),
        settings=settings,
    )
    return PredictionsFile(results, has_patient_ids, renumbered)


def _with_ids(path: Path, table: pd.DataFrame, one_row_per_patient: bool) -> pd.DataFrame:
    table = table.assign(**{role: value for role, value in DEFAULTS.items() if role not in table})
    if "patient" not in table and not one_row_per_patient:
        raise InputError(
            f"{path} has no patient column, and intervals resample patients. Add one, or pass --one-row-per-patient "
            "if no patient has two samples."
        )
    if "sample" not in table:
        if len(table.drop_duplicates(["method", "fraction", "repeat"])) == 1:
            table["sample"] = [f"row {row}" for row in table.index]
        elif "patient" in table and not table.duplicated(["method", "fraction", "repeat", "patient"]).any():
            table["sample"] = table["patient"]
        else:
            raise InputError(f"{path} needs a sample column, to pair its methods' predictions case by case.")
    table = table if "patient" in table else table.assign(patient=table["sample"])
    return table.assign(**{role: table[role].map(tidy) for role in ("method", "sample", "patient")})


def _design_faults(table: pd.DataFrame) -> list[str]:
    arms = table.groupby(["method", "fraction"])
    if len(arms) > MOST_ARMS:
        return [f"it has {len(arms)} combinations of method and fraction, and the limit is {MOST_ARMS}"]
    faults = repeated_rows(table, ["method", "fraction", "repeat", "sample"], "has two predictions by one method")
    faults += conflicts(table, ["sample"], "patient", "a sample belongs to one patient")
    faults += conflicts(table, ["sample"], "label", "a sample has one label")
    leak = "a patient must lie in one outer fold, the same for every method, or the scores hold a leak"
    faults += conflicts(table, ["repeat", "patient"], "outer", leak)
    faults += [
        f"the patients {alike} may be one person; spell them alike, or rename one"
        for alike in patients_spelt_alike(table["patient"])
    ]
    faults += mangled_ids(table["patient"]).values()
    faults += [fault for header in table if (fault := _not_held_out(table, header))]
    everyone = set(zip(table["repeat"], table["sample"], strict=True))
    for (method, fraction), rows in arms:
        if absent := sorted(everyone - set(zip(rows["repeat"], rows["sample"], strict=True))):
            faults.append(
                f"{method!r} at fraction {fraction:g} lacks {len(absent)} of the {len(everyone)} cases, such as sample "
                f"{absent[0][1]!r}; methods are compared on the same cases, so add them or drop them for all"
            )
    return faults


def _not_held_out(table: pd.DataFrame, header: str) -> str | None:
    """A column tells the part of the data by its header, by holding nothing but parts' names, or as a flag."""
    if header in ("method", "fraction", "sample", "patient", "label"):
        return None
    names = table[header].str.strip().str.casefold()
    marked = names.str.fullmatch(NOT_HELD_OUT)
    if flag := re.fullmatch(f"(?:is|in)[_ ]?(?:({NOT_HELD_OUT})|{HELD_OUT})", header.casefold()):
        marked = names.str.fullmatch(r"1(\.0*)?|true|yes" if flag[1] else r"0(\.0*)?|false|no")
    elif label_key(header) not in PART_HEADERS and not (marked | names.str.fullmatch(f"{HELD_OUT}|")).all():
        return None
    if not marked.any():
        return None
    row = marked.idxmax()
    return (
        f"the column {header!r} marks {marked.sum()} rows as training or validation data, such as row {row} "
        f"({table[header][row]!r}). Rows that trained a model or chose its settings score too well, so keep only the "
        "test rows; if these did neither, mark them as test"
    )


def _sample_columns(path: Path, extras: pd.DataFrame, settings: ReportSettings) -> pd.DataFrame:
    columns = check_subgroups(settings.subgroups, list(extras.columns))
    refuse(
        path, [fault for name in columns for fault in conflicts(extras, ["sample"], name, "it can be in one subgroup")]
    )
    return extras.drop_duplicates("sample").set_index("sample")
