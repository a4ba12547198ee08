import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import skew

from trainables.contract.references import RecipeReference
from trainables.contract.request import RecipeError
from trainables.linear.cells import meaning, read_cells
from trainables.linear.columns import ColumnEncoding
from trainables.linear.prediction import predict
from trainables.linear.solver import Design

TABLE, SETTINGS = RecipeReference("table"), {"columns": ["age", "sex"]}
ROWS = np.array([[str(30 + 2 * row), ["male", "female"][row % 2]] for row in range(20)] + [["71", "Mr Smith"]])
WEIGHTS = Design.of(None, read_cells(ROWS)).solve((np.arange(21) % 3 == 0).astype(int), 2, 0.1).to_bytes()


def column(values):
    return read_cells(np.array(values).astype(str)[:, None])


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        (None, ["", " ", "NA", "n/a", "N.A.", "#N/A", "nan", "Not  Available", "-", "?", "unknown"]),
        (1.5, ["1.5", "1,5", " 1,50 ", "+1.5", "15e-1", "1,5E+00", "\u200e1.5"]),
        (-2, ["-2", "\u22122", "-2.0"]),
        (1234.5, ["1,234.5", "1.234,5", "1 234,5", "1\u00a0234.5", "1'234.5"]),
        (1, ["yes", "Y", "TRUE", "1", "1.0"]),
        (0, ["No", "false", "0", "-0"]),
        ("female", ["F", "Female ", "female."]),
        ("none", ["None"]),
        ("inf", ["inf"]),
    ],
)
def test_spellings_of_one_cell(meant, spellings):
    assert [meaning(cell) for cell in spellings] == [meant] * len(spellings)
    assert len(set(column(spellings)["name"].ravel())) == 1


def test_a_typing_slip_does_not_flatten_the_other_values():
    ages = np.linspace(30, 80, 50)
    clean, slipped = (ColumnEncoding.learn(column(one)) for one in (ages, [*ages[:-1], 8000]))
    np.testing.assert_allclose(slipped.inputs(column(ages)), clean.inputs(column(ages)), atol=1e-9)
    assert clean.inputs(column([1e300])).item() == pytest.approx(3)


def test_a_skewed_column_is_evened_out_in_order_and_in_any_unit():
    values = np.sort(np.random.default_rng(0).lognormal(sigma=2, size=300))
    inputs, in_thousands = (
        ColumnEncoding.learn(one).inputs(one).ravel() for one in map(column, (values, values / 1e3))
    )
    assert skew(values) > 3 and abs(skew(inputs)) < 0.4 and (np.diff(inputs) > 0).all()
    np.testing.assert_allclose(inputs, in_thousands, atol=1e-9)


def test_gaps_are_flagged_and_rare_or_unseen_categories_are_not():
    numbers = ColumnEncoding.learn(column([1, 2, 3, "", "NA"]))
    np.testing.assert_allclose(numbers.inputs(column([2, ""])), [[0, 0], [0, 2**0.5]], atol=1e-12)
    grades = ColumnEncoding.learn(column(["3", "3.0", "4a", "4A", "4b"]))
    assert (grades.inputs(column(["3", "4a", "4b", "5", ""])) > 0).sum(axis=1).tolist() == [1, 1, 0, 0, 0]


def test_a_saved_head_holds_no_word_and_nothing_of_a_category_that_one_row_had():
    assert b"male" not in WEIGHTS
    assert column(["male"])["name"].tobytes() in WEIGHTS
    assert column(["Mr Smith"])["name"].tobytes() not in WEIGHTS


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["45", "m"], ["45 y", "f"]], "'age' has '45 y' for sample number 2"),
        ([["45", "1"], ["46", "2"]] * 3, "'sex' has '1' for sample number 1, and none of its values"),
        ([["45"]], "columns age, sex"),
    ],
)
def test_new_cells_of_another_kind_are_refused(rows, message):
    with pytest.raises(RecipeError, match=message):
        predict(TABLE, SETTINGS, WEIGHTS, None, np.array(rows), None)


def test_a_table_predicts_without_torch_or_scikit_learn():
    code = f"""
import sys, numpy
from trainables.contract.references import RecipeReference
from trainables.linear.prediction import predict
result = predict(RecipeReference("table"), {SETTINGS}, {WEIGHTS}, None, numpy.array([["45,0", "F"]]), None)
print(result.probabilities[0, 1], "torch" in sys.modules, "sklearn" in sys.modules)"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    expected = predict(TABLE, SETTINGS, WEIGHTS, None, np.array([["45", "female"]]), None).probabilities[0, 1]
    assert printed.split() == [str(expected), "False", "False"]
