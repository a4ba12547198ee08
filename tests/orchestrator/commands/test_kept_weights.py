"""A tested model stays whole and keeps its meaning, whatever becomes of the files and names around it."""

import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
from PIL import Image

from data_prep.errors import InputError
from orchestrator.hashing import digest
from orchestrator.search.fits import FitMaker
from orchestrator.search.folds import FoldPlan
from orchestrator.storage.model_weights import network_weights
from tests.in_process import command, small_study, without_ray_or_figures
from tests.orchestrator.plans import SAMPLES, cohort_of, study_of
from trainables.networks import pretrained, published


@pytest.mark.slow
def test_a_complete_folder_that_lost_its_pretrained_weights_gets_them_back(tmp_path, request):
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), start := tmp_path / "start.safetensors")
    for number, picture in enumerate(np.random.default_rng(0).integers(0, 255, (12, 32, 32, 3), np.uint8)):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    rows = [(f"{number}.png", f"p{number}", ("ill", "well")[number % 2]) for number in range(12)]
    pd.DataFrame(rows, columns=["path", "patient", "label"]).to_csv(tmp_path / "manifest.csv", index=False)
    methods = {"m": {"recipe": "curriculum", "model": "test_resnet", "patch_epochs": 0}}
    study, run = small_study(tmp_path, data={"size": 32}, methods=methods), tmp_path / "run"
    request.addfinalizer(pretrained._find_once.cache_clear)
    with without_ray_or_figures() as patch:
        patch.setattr(published, "place_for_copy", lambda model: start)
        command("run", study, "--out", run)
        whole = network_weights(run, key := pd.read_csv(run / "outer_fits.csv")["key"][0])
        shutil.rmtree(run / "inputs")
        with pytest.raises(InputError, match="`nestfold run` copies them again"):
            network_weights(run, key)
        command("prepare", study, "--out", run)
    assert network_weights(run, key) == whole and not (run / "history").exists()


@pytest.mark.parametrize(("finetune", "found"), [("head-by-epochs", True), ("head", False)])
def test_format_1s_head_is_found_as_the_one_trained_by_epochs(finetune, found):
    study = study_of(methods={"m": {"recipe": "curriculum", "pretrained": False, "finetune": finetune}})
    split = FoldPlan(SAMPLES, study, 0).outer_split(0, 1.0)
    fit = FitMaker(study, cohort_of(SAMPLES), "float32").fit("m", {}, 1.0, 1.0, split, keep=True, watched=True)
    released = digest(fit.request.lineage, {**fit.request.settings, "finetune": "head"}, 1.0, True, fit.request.watched)
    assert (fit.key == released[:32]) == found
