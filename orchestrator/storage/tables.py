"""A run folder's CSV files: their columns, their writer and their reader. docs/run-folder.md describes each."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from data_prep.errors import InputError
from data_prep.owned_folder import OwnedFolder

if TYPE_CHECKING:
    import pandas as pd

TableName = Literal[
    "folds", "predictions", "inner_predictions", "search", "outer_fits", "fits", "curves", "inner_curves", "ensembles"
]

SEARCH = ["method", "fraction", "repeat", "outer"]  # these name one search
CASE = ["sample", "patient", "label"]
PROBABILITIES = "p_<class>"  # stands for one column a class
COLUMNS: dict[TableName, list[str]] = {
    "folds": [*CASE, "outer", "min_fraction", "part", "repeat", "unit", "fold"],
    "predictions": [*SEARCH, *CASE, PROBABILITIES],
    "inner_predictions": [*SEARCH, *CASE, PROBABILITIES, "inner"],
    "search": [*SEARCH, "candidate", "source", "budget", "score", "chosen", "settings", "inner_folds"],
    "outer_fits": [*SEARCH, "settings", "status", "key", "models"],
    "fits": [*SEARCH[:3], "held_out", "budget", "settings", "seconds", "status", "finished", "role", "key"],
    "ensembles": [*SEARCH, "member", "weight", "term"],
    "curves": [*SEARCH, "stage", "epoch", "loss"],
    "inner_curves": [*SEARCH, "inner", "epoch", "loss", "held_out_loss", "score"],
}
# Written only with several repeats, only with a single split, only with own folds, and (three) only since format 2.
OPTIONAL = ("repeat", "part", "fold", "unit", "models", "inner_folds")
IDS = (*CASE, "unit", "fold")
TEXT = ("method", "member", *IDS, "part", "inner", "held_out", "source", "settings", "status", "role", "key", "stage")
EXACT = ("fraction", "min_fraction")  # compared with the study's own numbers, so parsed to the last bit


def probability_columns(classes: Sequence[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def columns_of(name: TableName, classes: Sequence[str]) -> list[str]:
    expanded = (probability_columns(classes) if one == PROBABILITIES else [one] for one in COLUMNS[name])
    return [column for columns in expanded for column in columns]


def table_file(run: Path, name: str) -> Path:
    return run / f"{name}.csv"


def write_run_table(
    files: OwnedFolder, name: TableName, table: "pd.DataFrame", classes: Sequence[str], repeats: int
) -> None:
    absent = {one for one in OPTIONAL if one not in table} | ({"repeat"} if repeats == 1 else set())
    with files.file(table_file(files.root, name).name) as file:
        table[[column for column in columns_of(name, classes) if column not in absent]].to_csv(file, index=False)


def read_as_written(file: Path) -> "pd.DataFrame":
    """Ids and labels stay text, so that 007 and NA survive."""
    import pandas as pd

    text, exact = dict.fromkeys(TEXT, str), dict.fromkeys(EXACT, float)
    return pd.read_csv(file, dtype=text, converters=exact, keep_default_na=False, na_values=[""])


def read_run_table(run: Path, name: TableName, classes: Sequence[str]) -> "pd.DataFrame":
    """Checked, and with `repeat`, `unit` and `models` filled in. A table of results that is not there has no rows."""
    import pandas as pd

    file, columns = table_file(run, name), columns_of(name, classes)
    if not file.exists() and name != "folds":
        return pd.DataFrame(columns=columns)
    try:
        table = read_as_written(file)
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read ({error}). `nestfold run` writes it again.") from None
    if missing := [column for column in columns if column not in table and column not in OPTIONAL]:
        raise InputError(f"{file} lacks the columns {missing}. `nestfold run` writes it again.")
    if name == "folds" and "unit" not in table:
        table = table.assign(unit=table["patient"])
    if name == "outer_fits" and "models" not in table:
        table = table.assign(models=1)
    return table if "repeat" in table else table.assign(repeat=0)
