import re
from pathlib import Path

import pandas as pd
import pytest

from data_prep.errors import InputError
from data_prep.owned_folder import OwnedFolder
from orchestrator.storage.run_state import RunState
from orchestrator.storage.tables import COLUMNS, read_run_table, write_run_table

ROOT = Path(__file__).parents[3]
RUNS = sorted(file.parent for file in (ROOT / "tests/formats/1").rglob("run.json"))


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.parent.name)
def test_tables_are_written_with_the_releases_columns(run, tmp_path):
    state = RunState.read(run)
    for name in set(COLUMNS) - {"ensembles", "inner_curves"}:
        table = read_run_table(run, name, state.classes)
        write_run_table(OwnedFolder(tmp_path), name, table.iloc[:, ::-1], state.classes, state.study.folds.repeats)
        ours, released = ((folder / f"{name}.csv").read_text().splitlines() for folder in (tmp_path, run))
        assert (ours[0].removesuffix(",unit").removesuffix(",models"), len(ours)) == (released[0], len(released))


def test_the_manual_names_every_column():
    page = (ROOT / "docs/run-folder.md").read_text()
    section = page[page.index("## CSV files") : page.index("## run.json")]
    assert {column for columns in COLUMNS.values() for column in columns} <= set(re.findall(r"[\w<>]+", section))


def test_ids_and_fractions_come_back_exactly(tmp_path):
    rows = {"sample": ["007", "1e3"], "patient": ["NA", "null"], "label": ["0", "1.0"], "outer": [0, 1]}
    folds = pd.DataFrame({**rows, "min_fraction": [0.1 + 0.2, 1 / 3], "repeat": 0, "unit": ["NA", "NA"]})
    write_run_table(OwnedFolder(tmp_path), "folds", folds, [], repeats=1)
    assert read_run_table(tmp_path, "folds", []).to_dict() == folds.to_dict()


def test_a_missing_column_is_named(tmp_path):
    (tmp_path / "curves.csv").write_text("method,fraction,outer,stage,epoch\n")
    with pytest.raises(InputError, match=r"curves\.csv lacks the columns \['loss'\]"):
        read_run_table(tmp_path, "curves", [])
