import re

import pytest

from orchestrator.evaluation.inputs.run_results import run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.report.text.account import run_account
from tests.orchestrator.evaluation.synthetic import edit_state, edit_table


def test_the_methods_paragraph_follows_the_study(run):
    def paragraph():
        saved = SavedRun(run)
        return " ".join(run_account(saved, run_results(saved)).paragraphs)

    assert re.search("pretrained weights in a local file.*other outer folds.*halving", paragraph())
    edit_state(run, lambda state: state["study"]["folds"].update(inner=4))
    edit_state(run, lambda state: state["study"]["methods"]["plain"].update(pretrained=False, weights=None, lr=0.1))
    edit_table(run, "search", lambda rows: rows.assign(budget=1.0))
    assert re.search("“plain” started from random.*For “better”.* 4 inner folds", paragraph())
    assert "halving" not in paragraph()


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
    assert f"“plain” started {start}" in run_account(saved, run_results(saved)).checklist["Initialisation"]
