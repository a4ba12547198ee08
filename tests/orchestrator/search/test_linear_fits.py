"""Whole searches of `table` and `probe`, in this process."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from data_prep.cohort.prepared import Cohort
from data_prep.hashing import bytes_digest
from orchestrator.search.columns import cells_of
from orchestrator.search.fits import FitMaker
from orchestrator.search.folds import plan_folds
from orchestrator.search.halving import Search, plan_searches
from orchestrator.search.run_writer import data_hash
from tests.orchestrator.plans import study_of
from tests.trainables.own_recipes import from_the_manual, write
from trainables.inference.features import encode
from trainables.linear.module import LinearModel
from trainables.linear.prediction import predict
from trainables.networks.inputs import as_input
from trainables.training.contract_check import check_recipe
from trainables.training.fit import run_fit

COLUMNS = ["marker", "site"]
SHARED = {"columns": COLUMNS, "strength": {"choice": [1.0, 0.003]}}
METHODS = {
    "table": {"recipe": "table", **SHARED},
    "probe": {"recipe": "probe", "model": "test_resnet", "pretrained": False, "size": 32, **SHARED},
}
each_method = pytest.mark.parametrize("method", METHODS)


def twins(patients, seed=0):
    """Two nearly equal samples a patient, with a label that nothing foretells."""
    generator = np.random.default_rng(seed)
    own = np.repeat(np.arange(patients), 2)
    samples = pd.DataFrame(
        {
            "sample": [f"{row:03d}" for row in range(len(own))],
            "patient": own,
            "label": generator.permutation(np.resize(["a", "b"], patients))[own],
            "marker": np.where(generator.random(patients) < 0.2, np.nan, generator.lognormal(size=patients))[own],
            "site": np.char.add("site ", generator.integers(0, patients, patients).astype(str))[own],
        }
    )
    blocks = generator.integers(0, 250, (patients, 3, 4, 4)).repeat(8, axis=2).repeat(8, axis=3)
    return samples.astype(str).fillna(""), (blocks[own] + generator.integers(0, 5, (len(own), 3, 32, 32))).astype("u1")


class Ran:
    """`folds` are another run's, as a changed label would otherwise draw them anew."""

    def __init__(self, folder, method, samples, pixels, folds=None, code=None):
        self.study = study_of(methods={"m": METHODS[method]}, folds={"outer": 4})
        hashes, self.pixels = [bytes_digest(sample.tobytes()) for sample in pixels], pixels
        self.cohort = Cohort(folder / "prepared", "image", ["a", "b"], "a", samples, hashes, [[]] * len(samples))
        self.folds, self.records, self.fits = folds or plan_folds(samples, self.study), {}, {}
        self.maker = FitMaker(self.study, self.cohort, "float32", code)
        self.searches = [Search(plan, self.maker, self.records) for plan in plan_searches(self.study, self.folds)]

    def result(self, outer):
        search = self.searches[outer]
        for batch in search.steps():
            for fit in batch:
                if fit.key not in self.records:
                    self.fits[fit.key] = fit
                    self.records[fit.key] = SimpleNamespace(**vars(self.run(fit)), diverged=False)
        return self.records[search.refit.key]

    def run(self, fit):
        request = fit.request
        if fit.encoding and not request.arrays["features"].exists():
            encoded = encode(request.recipe, request.settings, None, self.pixels, np.arange(len(self.pixels)))
            for name, array in encoded.items():
                np.save(request.arrays[name], array)
        return run_fit(request, self.pixels)

    def tested(self, outer):
        return np.flatnonzero(self.folds[0].fold == outer)

    def key(self, split):
        return self.maker.fit("m", {"strength": 1.0}, 1.0, 1.0, split, keep=False).key


@each_method
def test_a_test_fold_s_labels_columns_and_other_images_change_nothing_for_a_case_in_it(tmp_path, method):
    samples, pixels = twins(20)
    before = Ran(tmp_path, method, samples, pixels)
    fold, changed, other_pixels = before.tested(0), samples.copy(), pixels.copy()
    changed.loc[fold, "label"] = samples["label"][fold].map({"a": "b", "b": "a"})
    changed.loc[fold[1:], "marker"] = np.resize(["1e6", "", "high"], len(fold) - 1)
    changed.loc[fold[1:], "site"] = samples["site"][fold[0]]
    other_pixels[fold[1:]] = 255 - pixels[fold[1:]]
    after = Ran(tmp_path, method, changed, other_pixels, before.folds)
    one, other = before.result(0), after.result(0)
    assert one.weights == other.weights
    assert [own.scores for own in before.searches[0].candidates] == [own.scores for own in after.searches[0].candidates]
    np.testing.assert_array_equal(one.probabilities[0], other.probabilities[0])
    assert (one.probabilities[1:] != other.probabilities[1:]).any()


@each_method
def test_twins_with_random_labels_score_chance(tmp_path, method):
    samples, pixels = twins(80)
    ran, truth = Ran(tmp_path, method, samples, pixels), (samples["label"] == "a").to_numpy()
    scores = [roc_auc_score(truth[ran.tested(outer)], ran.result(outer).probabilities[:, 0]) for outer in range(4)]
    assert abs(np.mean(scores) - 0.5) < 0.17
    # The test can fail: with the twins parted, the same fit knows them again.
    rows = np.arange(len(samples))
    parted = replace(ran.searches[0].plan.refit, train=rows[::2], held_out={"0": rows[1::2]})
    if method == "probe":
        leaked = ran.run(ran.maker.fit("m", {"strength": 0.003}, 1.0, 1.0, parted, keep=False))
        assert roc_auc_score(truth[1::2], leaked.probabilities[:, 0]) > 0.85


@each_method
def test_a_saved_head_predicts_as_its_fit_did(tmp_path, method):
    samples, pixels = twins(20)
    samples["site"] = np.resize(["north", "south", "west"], len(samples))
    ran = Ran(tmp_path, method, samples, pixels)
    fitted, request, rows = ran.result(0), ran.searches[0].refit.request, ran.tested(0)
    model, cells = (request.recipe, request.settings, fitted.weights), cells_of(samples, COLUMNS, tmp_path)[rows]
    again = predict(*model, pixels[rows], cells, None, gradcam=True)
    for name in ("probabilities", "embeddings", "gradcam"):
        np.testing.assert_array_equal(getattr(again, name), getattr(fitted, name))
    assert (fitted.gradcam is None) == (fitted.embeddings is None) == (method == "table")
    module = LinearModel(*model, pixels.shape[1:], None)
    logits = module(as_input(torch.tensor(pixels[rows])), module.encode_columns(cells))
    np.testing.assert_allclose(logits.softmax(dim=1).detach(), fitted.probabilities, atol=1e-3)


@each_method
def test_an_edit_changes_the_keys_of_just_the_fits_that_read_it(tmp_path, method):
    samples, pixels = twins(20)
    code = {"torch": "2", "scikit-learn": "1"}
    before = Ran(tmp_path, method, samples, pixels, code=code)
    reading = before.searches[0].plan.refit
    splits, row = [reading, replace(reading, train=reading.train[1:])], reading.train[0]

    def changes(samples=samples, pixels=pixels, code=code):
        after = Ran(tmp_path, method, samples, pixels, before.folds, code)
        keys = [before.key(split) != after.key(split) for split in splits]
        return *keys, data_hash(before.cohort, before.study) != data_hash(after.cohort, after.study)

    edited, repainted = samples.copy(), pixels.copy()
    edited.loc[row, "marker"], repainted[row] = "12", 0
    respelt = samples.assign(marker=samples["marker"].str.replace(".", ",").replace("", "NA"), unread="x")
    assert changes(edited) == (True, False, True)
    assert changes(respelt) == (False, False, False)
    assert changes(pixels=repainted) == (method == "probe", False, True)
    assert changes(code=code | {"scikit-learn": "2"}) == (True, True, False)


def test_the_manual_s_frozen_encoder_passes_the_check(tmp_path):
    recipe = write(tmp_path, from_the_manual()["Histogram"], "Histogram")
    assert "8 finite features" in check_recipe(str(recipe), (1, 8, 8, 8), settings={"bins": 8})[0]
