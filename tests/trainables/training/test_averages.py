"""An outer fit that is the average of inner models."""

from dataclasses import replace

import numpy as np
import safetensors.torch
import torch
from scipy.special import expit, logit

from tests.trainables.tiny_fits import assert_identical, volume_fit
from tests.trainables.training.test_snapshots import Store
from trainables.contract.recipe import Network
from trainables.contract.references import WeightsFile
from trainables.contract.request import Part
from trainables.inference import prediction
from trainables.networks import building
from trainables.networks.stored_weights import LEFT_OUT, whole_weights
from trainables.training.fit import run_fit
from trainables.training.loop import StageRun


def averaged_fit(chosen):
    request, pixels = volume_fit({"epochs": 1, **chosen}, count=20, keep_model=True)
    kept = [request.train % 3 != fold for fold in range(3)]
    parts = [Part(n, request.train[own], request.labels[own], [], f"part {n}", None) for n, own in enumerate(kept)]
    return replace(request, parts=parts, held_out=[np.concatenate(request.held_out)]), pixels


def test_it_is_the_mean_log_odds_of_its_models_and_with_their_snapshots_trains_nothing(monkeypatch):
    (request, pixels), store = averaged_fit({"loss": "supcon"}), Store()
    untrained = run_fit(request, pixels)
    inner = [run_fit(replace(own, keep_model=False, watched="rows"), pixels, store) for own in request.of_each_model()]
    expected = expit(np.mean([logit(one.probabilities[:, 1]) for one in inner], axis=0))
    np.testing.assert_allclose(untrained.probabilities[:, 1], expected, atol=1e-5)
    assert untrained.curve[0]["loss"] == sum(one.curve[0]["loss"] for one in inner) / 3
    assert len(untrained.embeddings) == 8 and len(set(untrained.part_weights)) == 3

    for work in ("advance", "settle_batch_norm"):
        monkeypatch.delattr(StageRun, work)
    assert_identical(run_fit(request, pixels, store), untrained)


def test_its_saved_weights_predict_as_it_did_with_flips_and_ensembles():
    request, pixels = averaged_fit({"ensemble": 2, "test_flips": True})
    result, held_out = run_fit(request, pixels), pixels[-8:]
    model = request.recipe, request.settings, 2, whole_weights(result.part_weights, [])
    np.testing.assert_array_equal(prediction.predict(*model, held_out).probabilities, result.probabilities)
    module = prediction.NetworkModel(*model, pixels.shape[1:])
    with torch.no_grad():
        found = module(torch.tensor(held_out[:2]).float()).softmax(dim=1)
    np.testing.assert_allclose(found, result.probabilities[:2], atol=1e-5)


def test_large_weights_take_half_the_bytes_and_the_saved_model_is_still_the_tested_one(monkeypatch):
    request, pixels = averaged_fit({})
    whole = run_fit(request, pixels)
    monkeypatch.setattr(building, "_HALVED_FROM", 500)
    halved = run_fit(request, pixels)
    assert len(halved.part_weights[0]) < 0.6 * len(whole.part_weights[0])
    np.testing.assert_allclose(halved.probabilities, whole.probabilities, atol=1e-3)
    saved = request.recipe, request.settings, 2, whole_weights(halved.part_weights, [])
    np.testing.assert_array_equal(prediction.predict(*saved, pixels[-8:]).probabilities, halved.probabilities)


def test_weights_that_are_pretrained_or_beyond_float16_are_not_rounded(tmp_path):
    layers = torch.nn.Sequential(*(torch.nn.Linear(512, 512, bias=False) for _ in range(4))).requires_grad_(False)
    layers[1].weight *= 1e8
    layers[2].weight *= 1e-6
    safetensors.torch.save_file(layers[0].state_dict(), tmp_path / "start")
    network, start = Network(layers, torch.nn.Identity()), WeightsFile.read(tmp_path / "start")
    building.round_large_weights(network, start)
    stored = safetensors.torch.load(building.save_weights([network], start))
    kinds = {name.removeprefix("encoder."): one.dtype for name, one in stored.items() if name != LEFT_OUT}
    assert kinds == {"1.weight": torch.float32, "2.weight": torch.float32, "3.weight": torch.float16}
