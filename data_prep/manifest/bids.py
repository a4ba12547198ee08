"""The rows of a manifest for a BIDS folder: one for each session of each subject."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from data_prep.errors import InputError
from data_prep.manifest.discover import Found, written_from
from data_prep.manifest.headers import header_key
from data_prep.manifest.roles import ROLES
from data_prep.manifest.table import read_table

Visit = tuple[str, str]  # as sub-01 and ses-1; the latter is empty where there are no sessions
DATA_TYPES = ("anat", "ct", "pet")  # the others hold series in time or in direction
SCAN_NAME = re.compile(r"(?P<parts>sub-[^.]+)_(?P<suffix>[A-Za-z0-9]+)\.nii(\.gz)?")
NOT_A_SCAN = re.compile(r".*mask|dseg|probseg")
NAMED = 5


def bids_root(folder: Path) -> Path | None:
    """The folder that holds the subjects, if this one is laid out as BIDS."""
    subjects = ("sub-*[0-9]*", "sub-*/anat", "sub-*/ses-*")  # a class may be named sub-acute
    for root in (folder, folder / "rawdata"):
        if any(entry.is_dir() for pattern in subjects for entry in root.glob(pattern)):
            return root
    return None


def rows_from_bids(root: Path, base: Path, label: str | None, channels: Sequence[str]) -> Found:
    """Paths are from `base`. Only the subjects' own folders are read, so derivatives and sourcedata are not."""
    notes: list[str] = []
    scans = _scans(root, notes)
    facts = _facts(root, list(scans))
    label = _label_column(root, facts, label)
    channels = _sequences(root, scans, channels, notes)
    others = [header for header in dict.fromkeys(key for own in facts.values() for key in own) if header != label]
    taken = {*ROLES, "session", *map(header_key, channels)}
    rows, left_out = [], defaultdict(list)
    for visit, own in scans.items():
        name = "_".join(filter(None, visit))
        if lacking := [sequence for sequence in channels if sequence not in own]:
            left_out[f"no {lacking[0]}"].append(name)
        elif not facts[visit].get(label):
            left_out[f"no {label}"].append(name)
        else:
            row = {"sample": name, "patient": visit[0], "label": facts[visit][label]}
            row |= {key if len(channels) > 1 else "path": written_from(base, own[key]) for key in channels}
            row |= {"session": visit[1]} if any(session for _, session in scans) else {}
            rows.append(
                row | {f"bids_{key}" if header_key(key) in taken else key: facts[visit].get(key, "") for key in others}
            )
    notes += [f"{len(names)} left out with {reason}: {_some(names)}" for reason, names in left_out.items()]
    if not rows:
        raise InputError(f"No session in {root} has both a label and {', '.join(channels)}: {'; '.join(notes)}.")
    return Found(rows, notes)


def _scans(root: Path, notes: list[str]) -> dict[Visit, dict[str, Path]]:
    """Each visit's files by sequence: the suffix, with whatever else but the run tells two files apart."""
    scans: dict[Visit, dict[str, Path]] = defaultdict(dict)
    repeated = []
    for file in sorted([*root.glob("sub-*/*/*.nii*"), *root.glob("sub-*/ses-*/*/*.nii*")]):
        name = SCAN_NAME.fullmatch(file.name)
        if name and file.parent.name in DATA_TYPES and not NOT_A_SCAN.fullmatch(name["suffix"]):
            subject, *session = file.parent.parent.relative_to(root).parts
            parts = [part for part in name["parts"].split("_") if not part.startswith(("sub-", "ses-", "run-"))]
            if scans[subject, "".join(session)].setdefault("_".join([*parts, name["suffix"]]), file) != file:
                repeated.append(file.name)
    if not scans:
        raise InputError(f"{root} is laid out as BIDS, but no subject has a NIfTI file in {' or '.join(DATA_TYPES)}.")
    if empty := sorted({own.name for own in root.glob("sub-*") if own.is_dir()} - {subject for subject, _ in scans}):
        notes.append(f"{len(empty)} left out with no scan: {_some(empty)}")
    if repeated:
        notes.append(f"the first run of each sequence is used, and so not {_some(repeated)}")
    return scans


def _facts(root: Path, visits: list[Visit]) -> dict[Visit, dict[str, str]]:
    """From participants.tsv and then, where it has a value, from the subject's own table of sessions."""
    if not (root / "participants.tsv").is_file():
        raise InputError(
            f"{root} is laid out as BIDS, so its folders are subjects and not classes, and it has no participants.tsv. "
            "Add one with the columns participant_id and label."
        )
    subjects, facts = _keyed(root / "participants.tsv", "participant_id", "sub-"), {}
    for subject, session in visits:
        facts[subject, session] = own = dict(subjects.get(subject, {}))
        if session and (file := root / subject / f"{subject}_sessions.tsv").is_file():
            for header, cell in _keyed(file, "session_id", "ses-").get(session, {}).items():
                own[header] = cell or own.get(header, "")
    return facts


def _keyed(file: Path, key: str, prefix: str) -> dict[str, dict[str, str]]:
    table = read_table(file).rename(columns=lambda header: key if header_key(header) == key else header)
    if key not in table:
        raise InputError(f"{file} has the columns {list(table.columns)}, and needs one named {key}.")
    ids = [prefix + cell.removeprefix(prefix) for cell in table.pop(key)]
    if twice := [name for name, count in Counter(ids).items() if count > 1]:
        raise InputError(f"{file} has more than one row for {_some(twice)}. Keep one.")
    cells = table.replace("n/a", "").to_numpy().tolist()
    return {name: dict(zip(table.columns, own, strict=True)) for name, own in zip(ids, cells, strict=True)}


def _label_column(root: Path, facts: dict[Visit, dict[str, str]], wanted: str | None) -> str:
    headers = list(dict.fromkeys(header for own in facts.values() for header in own))
    if found := [header for header in headers if header_key(header) == header_key(wanted or "label")]:
        return found[0]
    problem = f"has no column {wanted!r}" if wanted else "does not say which column holds the class"
    raise InputError(
        f"{root} is laid out as BIDS, and its participants.tsv {problem}. For the subjects that have scans, its "
        f"columns are {headers}. Name the class's with --label."
    )


def _sequences(root: Path, scans: dict[Visit, dict[str, Path]], wanted: Sequence[str], notes: list[str]) -> list[str]:
    """Unless some are wanted, those that most visits share. T1w comes first, as the first channel is registered."""
    counts = Counter(sequence for own in scans.values() for sequence in own)
    if unknown := [sequence for sequence in wanted if sequence not in counts]:
        raise InputError(f"--channels names {unknown}, but the sequences in {root} are {sorted(counts)}.")
    if wanted:
        return list(dict.fromkeys(wanted))
    first, *rest = sorted(counts, key=lambda name: (-counts[name], not name.endswith("T1w"), name))
    chosen = [first, *(name for name in rest if all(name in own for own in scans.values() if first in own))]
    if unused := [f"{name} (in {counts[name]} of {len(scans)})" for name in rest if name not in chosen]:
        notes.append(f"not used, as some sessions lack them: {', '.join(unused)}. --channels chooses the sequences")
    return chosen


def _some(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")
