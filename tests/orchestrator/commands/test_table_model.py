"""A saved model of columns alone: its headers stay headers, and its own patients cannot validate it."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nestfold
from orchestrator.commands.finalize import finalize
from orchestrator.observer import Observer
from tests.cohorts import save_volume
from tests.in_process import command, small_study, without_ray_or_figures


@pytest.mark.parametrize("ending", ["nii", "png"])
def test_some_of_its_own_rows_are_refused_and_others_are_not(tmp_path, ending):
    generator, number = np.random.default_rng(0), np.arange(32)
    rows = pd.DataFrame({"path": [f"{one}.{ending}" for one in number], "patient": number})
    rows = rows.assign(label=np.where(number % 2, "ill", "well"), **{"WBC /uL": generator.integers(4, 12, 32)})
    for path in rows["path"]:
        if ending == "nii":
            save_volume(tmp_path / path, generator.normal(size=(8, 8, 8)))
        else:
            Image.fromarray(generator.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(tmp_path / path)
    for name, part in {"manifest": rows[:24], "mixed": rows[21:], "new": rows[24:]}.items():
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    methods = {"clinical": {"recipe": "table", "columns": ["WBC /uL"], "strength": 1}}
    with without_ray_or_figures():
        command("run", small_study(tmp_path, {"size": 32}, methods=methods), "--out", tmp_path / "run")
        finalize(tmp_path / "run", None, tmp_path / "model", Observer())
        assert json.loads((tmp_path / "model/model.json").read_text())["settings"]["columns"] == ["WBC /uL"]
        with pytest.raises(nestfold.InputError, match="trained on 3 of these samples"):
            nestfold.predict(tmp_path / "model", tmp_path / "mixed.csv", tmp_path / "out")
        assert len(nestfold.predict(tmp_path / "model", tmp_path / "new.csv", tmp_path / "out")) == 8
    assert "nothing could check" not in (tmp_path / "out/report.html").read_text()
