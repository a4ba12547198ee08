import pandas as pd
import pytest

from data_prep.errors import InputError
from orchestrator.evaluation.inputs.readers_file import read_answers
from tests.orchestrator.evaluation.synthetic import CLEAN, TWO, readers_table, with_cell

ANSWERS = readers_table(CLEAN)


def test_readers_answers_are_matched_whatever_their_spelling(tmp_path):
    ANSWERS.to_csv(tmp_path / "clean.csv", index=False)
    typed = with_cell(ANSWERS.assign(answer=ANSWERS["answer"].str.title()), "reader", "r1")[::-1]
    typed.rename(columns={"group": "Seniority"}).to_excel(tmp_path / "typed.xlsx", index=False)
    pd.testing.assert_frame_equal(*(read_answers(tmp_path / name, CLEAN, TWO) for name in ("clean.csv", "typed.xlsx")))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (with_cell(ANSWERS, "sample", "nobody"), "row 2: 'nobody' is not a sample"),
        (with_cell(ANSWERS, "answer", "unsure"), "row 2: the answer 'unsure' is none of the classes"),
        (with_cell(ANSWERS, "answer", ""), "row 2: the answer is empty"),
        (with_cell(ANSWERS, "group", "senior"), "one group"),
        (pd.concat([ANSWERS, ANSWERS[:1]]), "more than once"),
        (ANSWERS.drop(columns="reader"), "no reader column"),
        (ANSWERS.rename(columns={"answer": "label"}), "no answer column"),
    ],
)
def test_a_bad_readers_file_is_refused(tmp_path, table, message):
    table.to_csv(tmp_path / "readers.csv", index=False)
    with pytest.raises(InputError, match=message):
        read_answers(tmp_path / "readers.csv", CLEAN, TWO)


def test_answers_about_excluded_samples_are_dropped_and_strangers_still_refused(tmp_path):
    ANSWERS.to_csv(file := tmp_path / "readers.csv", index=False)
    gone = ANSWERS["sample"].iloc[0]
    kept, whole = CLEAN[CLEAN["sample"] != gone], read_answers(file, CLEAN, TWO)
    for excluded in ({gone}, "unknown"):
        expected = whole[whole["sample"] != gone].reset_index(drop=True)
        pd.testing.assert_frame_equal(read_answers(file, kept, TWO, excluded), expected)
    with pytest.raises(InputError, match="is not a sample"):
        read_answers(file, kept, TWO, {"another"})
