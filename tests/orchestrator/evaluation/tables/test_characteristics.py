import numpy as np
import pandas as pd
import pytest

from orchestrator.evaluation.cases import Cases, Results
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.tables.characteristics import characteristic_tables
from orchestrator.report.tables.characteristics import characteristics
from orchestrator.study.report_settings import ReportSettings
from tests.orchestrator.evaluation.shortcuts import scored_run
from tests.orchestrator.evaluation.synthetic import edit_state

NUMBER = np.arange(60)
AGES = np.random.default_rng(0).integers(30, 80, 60)


def described(columns, ill=20, **settings):
    """Sixty patients, of whom the first has eleven samples."""
    patients = pd.DataFrame({"patient": NUMBER, "label": np.where(ill > NUMBER, "ill", "well"), **columns}).astype(str)
    rows = patients.iloc[[0] * 10 + list(NUMBER)].assign(sample=range(70))
    cases = Cases.in_order(rows.assign(repeat=0, outer=0), ["ill", "well"], "ill")
    results = Results(cases, [], "", rows.set_index("sample"), ReportSettings(**settings))
    return characteristic_tables(Scored(results, None, {}, None))["characteristics"]


def test_patients_are_counted_once_by_class():
    table = described({"Age": np.where(NUMBER < 57, AGES, "NA"), "sex": np.where(NUMBER % 4, "F", "m")})
    table = table.set_index(["column", "value", "class"]).sort_index()
    assert table.loc[("", "included", "ill"), ["patients", "samples"]].tolist() == [20, 30]
    assert table.loc[("sex", "m", "ill"), ["patients", "share"]].tolist() == [5, 0.25]
    assert table.loc[("Age", "(no number)", "well"), "patients"] == 3
    quartiles = table.loc[("Age", "", "ill"), ["median", "quartile_1", "quartile_3"]].tolist()
    assert quartiles == pytest.approx(np.percentile(AGES[:20], [50, 25, 75]), abs=0.5)


@pytest.mark.parametrize(
    "values",
    [
        NUMBER + 1,
        4_000_000 + NUMBER // 2,
        [f"00{n // 3}" for n in NUMBER],
        [f"MRN-{n}" for n in NUMBER],
        ["/data/smith"] * 60,
        ["C:\\scans"] * 60,
        ["scans/smith"] * 60,
        ["template.nii.gz"] * 60,
        ["2021-03-04"] * 60,
        ["4 March 2021"] * 60,
        ["Mar 4, 2021"] * 60,
        ["04-Mar-21"] * 60,
        ["a@b.org"] * 60,
    ],
    ids=lambda values: str(values[-1]),
)
def test_ids_paths_and_dates_are_not_shown_even_on_request(values):
    assert set(described({"x": values}, characteristics=["X"])["column"]) == {""}


@pytest.mark.parametrize(
    "header",
    ["Surgeon", "sonographer", "Reported by", "PatientName", "family_id", "postcode", "birth year", "p_ill", "fold"],
)
def test_a_header_that_suggests_a_person_is_shown_only_on_request(header):
    columns = {header: np.where(NUMBER % 2, "Kim", "Lee"), "site": ["north"] * 60}
    assert set(described(columns)["column"]) == {"", "site"}
    assert set(described(columns, characteristics=[header])["column"]) == {"", header}


def test_a_wide_range_of_ages_is_still_given_to_the_year():
    ages = 19 + 2 * (NUMBER % 35)
    whole = described({"age": ages}).query("column == 'age'").iloc[0]
    assert whole[["median", "quartile_1", "quartile_3"]].tolist() == pytest.approx(
        np.percentile(ages, [50, 25, 75]), abs=0.5
    )


def test_no_rare_value_and_no_small_classs_median_is_shown():
    table = described({"age": AGES, "site": ["tiny clinic"] * 3 + ["north"] * 57}, ill=3)
    assert "tiny clinic" not in set(table["value"])
    assert table.query("column == 'age'")["median"].isna().tolist() == [False, True, False]


def test_exclusions_are_told(run):
    edit_state(run, lambda state: state.update(exclusions={"samples": 5, "patients": 2}))
    scored = scored_run(run)
    table = characteristics(scored.results, characteristic_tables(scored)["characteristics"])
    assert "120 samples from 60 patients, after the exclusion of 5 samples, which removed 2 patients" in table.finding
    assert ["Excluded", "samples", "5", "", ""] in table.lines
