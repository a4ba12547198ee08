import json
import subprocess
import sys
from pathlib import Path

import pytest

from data_prep.errors import InputError
from data_prep.owned_folder import OwnedFolder
from orchestrator.storage.run_state import RunState

FORMAT_1 = Path(__file__).parents[2] / "formats/1"


@pytest.mark.parametrize("file", sorted(FORMAT_1.rglob("run.json")), ids=lambda file: file.parents[1].name)
def test_the_releases_state_keeps_every_value_and_its_meaning_in_format_2(file, tmp_path):
    def within(old, new):
        return all(within(old[key], new[key]) for key in old) if isinstance(old, dict) else old == new

    state = RunState.read(file.parent)
    state.write(OwnedFolder(tmp_path))
    assert within(json.loads(file.read_text()) | {"format_version": 2}, json.loads((tmp_path / "run.json").read_text()))
    assert RunState.read(tmp_path) == state and state.versions_seen == 1
    assert state.study.data.stretch and not state.study.equal_steps and not state.study.search.validate_fixed
    assert state.study.data.intensity == state.preprocessing.intensity


@pytest.mark.parametrize(
    ("change", "message"),
    [({"classes": None}, "is damaged"), ({"study": {}}, "is damaged"), ({"format_version": 3}, "Upgrade it")],
)
def test_a_state_that_cannot_be_trusted_is_named(tmp_path, change, message):
    (tmp_path / "run.json").write_text(json.dumps(json.loads((FORMAT_1 / "run/run.json").read_text()) | change))
    with pytest.raises(InputError, match=rf"run\.json .*{message}"):
        RunState.read(tmp_path)


@pytest.mark.slow
def test_reading_a_state_runs_no_recipe_and_loads_no_training_library(tmp_path):
    (tmp_path / "own.py").write_text("raise SystemExit('it ran')")
    state = (FORMAT_1 / "own_recipe/run/run.json").read_text()
    (tmp_path / "run.json").write_text(state.replace("/tmp/study/own_recipe", str(tmp_path)))
    script = (
        "import pathlib, sys; from orchestrator.storage import records, run_state, saved_model, tables;"
        "print(*run_state.RunState.read(pathlib.Path(sys.argv[1])).study.methods['smoothed'].ranges,"
        "*{'torch', 'ray', 'optuna'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.stdout == "smoothing\n", done.stderr
