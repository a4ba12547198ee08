"""`init`: a first study file that suits a manifest, a folder of class folders or a BIDS folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from data_prep.errors import InputError
from data_prep.manifest.bids import bids_root, rows_from_bids
from data_prep.manifest.discover import Found, rows_from_folders, written_from
from data_prep.manifest.headers import header_key
from data_prep.manifest.locating import locate
from data_prep.manifest.naming import label_key, legible, name_sides, usual_spellings
from data_prep.manifest.parts import part_names, part_numbers
from data_prep.manifest.table import read_table, write_table
from data_prep.owned_folder import OwnedFolder
from data_prep.settings import DataSettings, Kind
from data_prep.survey.columns import FileColumns
from data_prep.survey.proposal import Proposal, Setting, propose
from orchestrator.search.columns import NOT_EVIDENCE, matching
from orchestrator.search.offered_columns import OfferedColumns
from orchestrator.search.own_folds import fold_names
from orchestrator.sizing.first_study import size_study
from orchestrator.sizing.rehearsal import Outline
from orchestrator.study.first_draft import data_text, design_text, paper_text
from orchestrator.study.first_methods import PAPER_DATA, PAPER_MODELS, PAPER_SPLIT, Design
from orchestrator.study.reading import build_study
from trainables.networks.pretrained import why_unavailable

MANIFEST_FILE = "manifest.csv"
OUTER_FOLDS, FEWEST_FOLDS = 5, 3
MOST_OUTLIERS, MOST_OWN_FOLDS, SCANS_TIMED = 50, 100, 12
USUAL_MINUTES, MOST_MINUTES = 10, 100_000


@dataclass(frozen=True)
class Started:
    findings: list[str]  # lines on what the cohort holds, and what is odd in it
    plan: list[str]  # lines on the methods, and the time that they take
    to_do: list[str]  # what only the user can settle


def start_study(
    source: Path,
    out: Path,
    patient_pattern: str | None = None,
    label: str | None = None,
    channels: Sequence[str] = (),
    *,
    columns: Sequence[str] | None = None,
    crop: bool | None = None,
    minutes: float | None = None,
    paper: bool = False,
) -> Started:
    _check_options(source, out, {"--minutes": minutes, "--columns": columns, "--crop": crop or None} if paper else {})
    if minutes is not None and not 0 < minutes <= MOST_MINUTES:
        raise InputError(f"--minutes must be above 0 and at most {MOST_MINUTES:,}, found {minutes:g}.")
    files = OwnedFolder.for_new_files(out.parent)
    manifest, found = source, Found([], [])
    if source.is_dir():
        manifest = out.with_name(MANIFEST_FILE)
        if manifest.exists() or manifest == out:
            raise InputError(f"{manifest} is taken, and is never overwritten. Use it, or choose another --out.")
        files.claim([out.name, MANIFEST_FILE])
        found, label, channels = _rows_in(source, out.parent, patient_pattern, label, channels), None, ()
        table = pd.DataFrame(found.rows, index=range(2, len(found.rows) + 2), dtype=str)
    elif patient_pattern:
        raise InputError("--patient-pattern is for a folder of class folders. A manifest has its own patient column.")
    else:
        files.claim([out.name])
        table = read_table(manifest)

    folder = manifest.resolve().parent
    file_columns = FileColumns.of(table, folder)
    if channels:
        file_columns = replace(file_columns, scans=[_header(table, name, "--channels") for name in channels], unused=[])
    roles = {header_key(header): header for header in table.columns}
    roles |= {"label": _header(table, label, "--label")} if label else {}
    variables = _variables(table, roles, file_columns, columns)
    proposal = propose(table, file_columns, folder, False if paper else crop)
    about_table, to_do = _about_columns(roles, file_columns)
    about_table.insert(0, Setting("manifest", written_from(out.parent, manifest), ""))
    folds = _folds(table, roles, _from_classes(table, roles, about_table, to_do), proposal.kind if paper else None)
    to_do += _about_parts(table, roles)

    if paper:
        kept = [setting for setting in proposal.settings if setting.key == "channels"]
        proposal = replace(proposal, settings=[*kept, *PAPER_DATA[proposal.kind]])
        methods, plan = paper_text(folds, proposal.kind), ["The paper's protocol needs a GPU, or days on a CPU."]
        models = PAPER_MODELS[proposal.kind]
    else:
        start = Design(folds, variables.taken)
        written = {one.key: one.value for one in [*about_table, *proposal.settings] if one.is_set}
        data = build_study({"data": written, **start.sections()}, out.parent).data
        outline = _outline(table, folder, roles, file_columns, data, proposal.kind)
        sized = size_study(outline, start, minutes or USUAL_MINUTES)
        methods, plan = design_text(sized.design, variables.offered, " ".join(sized.words)), sized.words
        to_do += _about_variables(variables)
        models = sized.models
    if placed := proposal.value("crop"):
        to_do.append(f"confirm `crop: {placed}`: the scores are then for places that someone has already marked")
    if proposal.may_be_heads and "region" in roles:
        to_do.append("name the `template` and the `regions`")
    to_do += filter(None, map(why_unavailable, models))

    if found.rows:
        with files.file(MANIFEST_FILE) as scratch:
            write_table(scratch, found.rows)
    files.write(out.name, (data_text(about_table, proposal) + methods).encode())
    return Started(_findings(proposal, table, file_columns) + found.notes, plan, to_do)


def _check_options(source: Path, out: Path, beside_paper: Mapping[str, object]) -> None:
    if given := [option for option, value in beside_paper.items() if value is not None]:
        raise InputError(f"--paper fixes the whole protocol, so it cannot go with {given[0]}. Drop one of them.")
    if out.exists():
        raise InputError(f"{out} exists already, and is never overwritten. Choose another --out.")
    if not source.exists():
        raise InputError(f"There is no file or folder {source}.")


def _variables(
    table: pd.DataFrame, roles: dict[str, str], files: FileColumns, named: Sequence[str] | None
) -> OfferedColumns:
    in_roles = [*files.scans, *files.unused, files.mask, roles.get("label")]
    own = [header for header in table.columns if header not in in_roles]
    headers = (one for name in named or () for one in matching(name, own) or [_header(table, name, "--columns")])
    chosen = None if named is None else list(dict.fromkeys(headers))
    for header in chosen or []:
        if header in in_roles or header_key(header) in NOT_EVIDENCE:
            raise InputError(f"--columns names {header!r}, which holds labels, ids, folds or files. Leave it out.")
    return OfferedColumns.of(table, in_roles, chosen)


def _about_variables(variables: OfferedColumns) -> list[str]:
    to_do = [f"to use it under `clinical`, mend a column: {fault}" for fault in variables.faults]
    if variables.offered:
        has = f", which has {', '.join(map(legible, variables.taken))}" * bool(variables.taken)
        to_do.append(f"add any column that is known before the diagnosis to the list under `clinical`{has}")
    return to_do


def _is_split(table: pd.DataFrame, roles: dict[str, str]) -> bool:
    """Also where a part is missing: taken as folds, `train` and `test` would each be trained on."""
    return "fold" in roles and "train" in set(part_names(table[roles["fold"]]))


def _about_parts(table: pd.DataFrame, roles: dict[str, str]) -> list[str]:
    if "fold" not in roles:
        few = [header for header in table.columns if table[header].nunique() <= MOST_OWN_FOLDS]
        splits = [one for one in few if {"train", "test"} <= set(part_names(table[one].drop_duplicates()))]
        return [f"to keep the split in {one!r}, rename that column to fold and run `init` again" for one in splits]
    if _is_split(table, roles) and part_numbers(table[roles["fold"]]) is None:
        return [
            f"put train, val or test in each row of {roles['fold']!r}, and use all three: settings are chosen on val"
        ]
    return []


def _folds(table: pd.DataFrame, roles: dict[str, str], outer: int, paper_for: Kind | None) -> dict[str, object]:
    if _is_split(table, roles):
        return {"split": "column"}
    if paper_for == "image" and "fold" not in roles:
        return dict(PAPER_SPLIT)
    if "fold" in roles:
        return {"inner": "shared" if fold_names(table[roles["fold"]]).nunique() >= FEWEST_FOLDS else FEWEST_FOLDS}
    return {"outer": outer, "inner": outer if paper_for else "shared"}


def _outline(
    table: pd.DataFrame, folder: Path, roles: dict[str, str], files: FileColumns, data: DataSettings, kind: Kind
) -> Outline:
    naming = [*files.scans[:1], *filter(None, [roles.get("region"), files.mask if data.crop else None])]
    naming += [roles[axis] for axis in "xyz" if data.crop == "point" and axis in roles]
    samples = table.drop_duplicates([roles["sample"]] if "sample" in roles else naming or None)
    examples = samples.iloc[:: len(samples) // SCANS_TIMED + 1].copy()
    for header in filter(None, [*files.scans, files.mask]):
        examples[header] = [cell and str(locate(cell, folder)) for cell in examples[header]]
    folds = list(fold_names(samples[roles["fold"]])) if "fold" in roles else []
    own_folds = folds if "" not in folds and 2 <= len(set(folds)) <= MOST_OWN_FOLDS else None
    if _is_split(table, roles):
        own_folds = list(part_names(samples[roles["fold"]]).fillna("train"))
    rows = [dict(zip(table.columns, cells, strict=True)) for cells in examples.to_numpy()]
    return Outline(
        data, kind, len(samples), own_folds, rows, "label" in roles and name_sides(set(table[roles["label"]]))
    )


def _rows_in(folder: Path, base: Path, pattern: str | None, label: str | None, channels: Sequence[str]) -> Found:
    if root := bids_root(folder):
        if pattern:
            raise InputError(f"{root} is laid out as BIDS, whose subjects are the patients. Drop --patient-pattern.")
        return rows_from_bids(root, base, label, channels)
    if label or channels:
        raise InputError(f"--label and --channels are for a manifest or a BIDS folder, and {folder} is neither.")
    return rows_from_folders(folder, base, pattern)


def _header(table: pd.DataFrame, name: str, option: str) -> str:
    if found := [header for header in table.columns if header_key(header) == header_key(name)]:
        return found[0]
    raise InputError(f"{option} names {name!r}, but the manifest's columns are {list(table.columns)}.")


def _about_columns(roles: dict[str, str], columns: FileColumns) -> tuple[list[Setting], list[str]]:
    played = {"path": columns.scans[0] if len(columns.scans) == 1 else None, "mask": columns.mask}
    played["label"] = roles.get("label")
    renamed = {role: header for role, header in played.items() if header and header_key(header) != role}
    present = {"path": columns.scans, "label": roles.get("label"), "patient": roles.get("patient")}
    missing = [role for role, header in present.items() if not header]
    settings = [Setting("columns", renamed, "your headers for these roles")] if renamed else []
    if not missing:
        return settings, []
    wanted = renamed | dict.fromkeys(missing, "HEADER")
    settings.append(Setting("columns", wanted, "in place of the line above" * bool(renamed), is_set=False))
    to_do = f"say under `columns` which column holds the {' and the '.join(missing)}"
    if "patient" in missing:
        settings.append(Setting("one_row_per_patient", False, "set it to true only if no patient has two files"))
        to_do += ", or set `one_row_per_patient`"
    return settings, [to_do]


def _from_classes(table: pd.DataFrame, roles: dict[str, str], settings: list[Setting], to_do: list[str]) -> int:
    """Labels decide only `positive` and the number of folds, which is returned."""
    if "label" not in roles or (table := table[table[roles["label"]] != ""]).empty:
        return OUTER_FOLDS
    classes = table[roles["label"]].map(label_key).map(usual_spellings(table[roles["label"]]))
    if classes.nunique() == 2:
        counts = classes.value_counts().sort_index()
        rarer, why = counts.idxmin(), "the rarer class" if counts.nunique() > 1 else "the first of two equal classes"
        settings.append(Setting("positive", rarer, "the class that AUPRC and sensitivity refer to"))
        to_do.append(f"confirm that `positive` is {rarer}, {why}")
    patients = table[roles["patient"]].groupby(classes).nunique() if "patient" in roles else classes.value_counts()
    if (fewest := int(patients.min())) < OUTER_FOLDS:
        to_do.append(f"decide whether to keep the class {patients.idxmin()}: {fewest} patients are too few to judge it")
    return min(OUTER_FOLDS, max(FEWEST_FOLDS, fewest))


def _findings(proposal: Proposal, table: pd.DataFrame, columns: FileColumns) -> list[str]:
    lines = [f"Found {proposal.summary}." if proposal.summary else "No scan could be read."]
    if proposal.outliers:
        lines.append(f"Unlike the rest, and worth a look ({len(proposal.outliers):,}):")
    for row, oddities in sorted(proposal.outliers.items())[:MOST_OUTLIERS]:
        lines.append(f"  row {row}, {legible(table[columns.scans[0]][row])}: {'; '.join(oddities)}")
    if (more := len(proposal.outliers) - MOST_OUTLIERS) > 0:
        lines.append(f"  and {more:,} more")
    return lines
