import re

import pytest

from orchestrator.evaluation.inputs.run_results import run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.report.text.account import run_account, scored_account
from orchestrator.study.descriptions import describe_built_in
from tests.orchestrator.evaluation.shortcuts import read
from tests.orchestrator.evaluation.synthetic import CLEAN, edit_state, edit_table


def methods_text(run):
    saved = SavedRun(run)
    account = run_account(saved, run_results(saved), describe_built_in(saved.study.methods))
    return " ".join(text for texts in account.paragraphs.values() for text in texts)


def test_the_methods_paragraph_follows_the_study(run):
    assert re.search("pretrained weights in a local file.*other outer folds.*halving", methods_text(run))
    edit_state(run, lambda state: state["study"]["search"].update(design="screening"))
    assert re.search("other outer folds.*screened.*Gaussian process", methods_text(run))
    edit_state(run, lambda state: state["study"]["folds"].update(inner=4))
    edit_state(run, lambda state: state["study"]["methods"]["plain"].update(pretrained=False, weights=None, lr=0.1))
    edit_table(run, "search", lambda rows: rows.assign(budget=1.0))
    assert re.search("For “plain”, [^“]*from random.*For “better”, candidate.* 4 inner folds", methods_text(run))
    assert "screened" not in methods_text(run)


@pytest.mark.parametrize(
    ("method", "start"),
    [
        ({"recipe": "any"}, "from random weights"),
        ({"recipe": "any", "pretrained": True}, "from pretrained weights."),
        ({"recipe": "any", "pretrained": {"choice": [True, False]}}, "from pretrained or random weights"),
        ({"recipe": "/home/own.py:Own", "pretrained": True}, "as the user's own recipe defines"),
    ],
)
def test_how_a_method_started_is_told_from_its_settings(run, method, start):
    edit_state(run, lambda state: state["study"]["methods"].update(plain=method))
    saved = SavedRun(run)
    assert f"“plain” started {start}" in run_account(saved, run_results(saved), {}).checklist["Initialisation"]


def test_the_methods_tell_each_departure_from_the_plain_design(run):
    departures = ["no refit", "2 versions of this study", "joined 2 patients into 1 group", "sensitivity of 95%"]
    assert "tested once" in (plain := methods_text(run)) and not any(each in plain for each in departures)
    edit_state(run, lambda state: state["study"]["folds"].update(refit=False))
    edit_state(run, lambda state: state["study"]["report"].update(target_sensitivity=0.95))
    edit_state(run, lambda state: state.update(seen=["an earlier design"]))

    def joined(rows):
        first, second, *_ = rows.query("outer == 0")["patient"].unique()
        return rows.assign(unit=rows["patient"].replace(second, first))

    edit_table(run, "folds", joined)
    assert "tested once" not in (text := methods_text(run)) and all(each in text for each in departures)


@pytest.mark.parametrize("fraction", [0.5, 1.0])
def test_methods_are_said_to_be_compared_only_at_a_fraction_that_they_share(tmp_path, fraction):
    table = CLEAN.assign(fraction=CLEAN["method"].map({"plain": 1.0, "better": fraction}))
    said = scored_account(read(tmp_path, table), "ab").paragraphs["Statistical analysis"][0]
    assert ("were compared" in said) == (fraction == 1)
