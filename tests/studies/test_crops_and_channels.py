"""Two channels, cropped around a mask to a sample that is no cube, from the study file to `predict`."""

import numpy as np
import pandas as pd
import pytest

import nestfold as api
from data_prep.errors import InputError
from orchestrator.study.reading import write_study
from tests.channel_phantoms import GRIDS, write_phantoms
from tests.cohorts import TINY_RESNET, nestfold


def test_a_crops_mark_is_declared_and_needed_and_a_fold_is_reproduced_from_raw_files(tmp_path):
    manifest = pd.DataFrame(write_phantoms(tmp_path, 24)).astype(str)
    manifest.to_csv(tmp_path / "cohort.csv", index=False)
    data = {"manifest": "cohort.csv", "positive": "b", "channels": list(GRIDS), "near_copies": "ignore"}
    data |= {"crop": "mask", "size": [16, 16, 8], "spacing": [1, 1, 2], "intensity": ["auto", {"window": [0, 1000]}]}
    sections = {"folds": {"outer": 2}, "search": {"validate_fixed": False}, "report": {"resamples": 100}}
    methods = {"net": TINY_RESNET | {"augment": True, "symmetries": "all"}}
    write_study({"data": data, "methods": methods, **sections}, tmp_path / "study.yaml")
    run, model = tmp_path / "run", tmp_path / "model"
    nestfold("run", tmp_path / "study.yaml", "--out", run, "--workers", 1)
    nestfold("finalize", run, "--outer", 0, "--out", model)

    for page in (run / "report.html", model / "model_card.md"):
        assert "mark is used at test time" in page.read_text()
        assert "16 x 16 x 8 voxels of 1 x 1 x 2 mm" in page.read_text()
    assert pd.read_csv(run / "tables/gradcam.csv")[["samples", "centre"]].to_numpy().tolist() == [[24, 1]]

    expected = pd.read_csv(run / "predictions.csv", dtype={"sample": str}).query("outer == 0").set_index("sample")
    held_out = manifest[manifest["sample"].isin(expected.index)].drop(columns="label")
    held_out.to_csv(tmp_path / "new.csv", index=False)
    found = api.predict(model, tmp_path / "new.csv", tmp_path / "out", gradcam=True).set_index("sample")
    np.testing.assert_allclose(found["p_b"][expected.index], expected["p_b"], rtol=0, atol=1e-6)
    assert len(list((tmp_path / "out/gradcam").glob("*.png"))) == len(expected)

    held_out.drop(columns="mask").to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(InputError, match="no mask column"):
        api.predict(model, tmp_path / "new.csv", tmp_path / "unmarked")
