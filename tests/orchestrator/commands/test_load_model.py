"""Released models as torch modules, and the naming of users' recipes. tests/studies loads the other recipes."""

import io
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch

import nestfold
from data_prep.hashing import file_digest
from orchestrator.storage.blend import Term
from orchestrator.storage.saved_model import SavedModel

RELEASED = Path(__file__).parents[2] / "formats/1"


@pytest.mark.parametrize("name", ["images", "own_recipe", pytest.param("heads", marks=pytest.mark.slow)])
def test_a_released_model_gives_what_the_release_predicted(name):
    study = RELEASED / name
    model = nestfold.load_model(study / "model", recipe=study / "own.py" if name == "own_recipe" else None)
    scan = study / "new" / pd.read_csv(study / "new/manifest.csv")["path"][0]
    expected = pd.read_csv(study / "predictions.csv", dtype={"sample": str})
    expected = expected[expected["sample"].str.startswith(scan.name.partition(".")[0])]
    logits = model(inputs := model.preprocess(scan)).detach()
    for start, found in (("p", logits.softmax(1)), ("calibrated", model.calibrated(logits))):
        assert found.numpy() == pytest.approx(expected[[f"{start}_{one}" for one in model.classes]].values, abs=1e-4)
    if name == "heads":
        torch.save(model, file := io.BytesIO())
        assert torch.equal(torch.load(io.BytesIO(file.getvalue()), weights_only=False)(inputs), model(inputs))


def test_a_models_own_code_runs_only_when_named():
    with pytest.raises(nestfold.InputError, match="runs no code that you did not name"):
        nestfold.load_model(RELEASED / "own_recipe/model")


def test_each_own_recipe_of_an_ensemble_must_be_named(tmp_path):
    first = shutil.copy(RELEASED / "own_recipe/own.py", tmp_path / "first.py")
    (second := tmp_path / "second.py").write_text("raise SystemExit")
    model = SavedModel.open(RELEASED / "own_recipe/model")
    fits = [model.fits[0], replace(model.fits[0], recipe_hash=file_digest(second))]
    model = replace(model, fits=fits, terms=[Term(0.5, 1, 1, [0, 0], [0, 0])] * 2)
    with pytest.raises(nestfold.InputError, match=r"add --recipe m/members/2/own\.py$"):
        model.runnable_recipes(Path("m"), [str(first)])
    assert [one.file for one in model.runnable_recipes(Path("m"), [str(second), str(first)])] == [first, second]
