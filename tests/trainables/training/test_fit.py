import random
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.metrics import roc_auc_score

from tests.trainables.tiny_fits import assert_identical, image_fit, volume_fit
from trainables.contract.references import RecipeReference
from trainables.contract.request import Diverged, RecipeError
from trainables.inference import prediction
from trainables.training.fit import PreparedFit, run_fit
from trainables.training.training_set import TrainingSet

METHODS = [
    {"loss": "ce"},
    {"loss": "ce", "augment": True},
    {"loss": "simclr"},
    {"loss": "supcon"},
    {"loss": "supcon+ce"},
]
EVERYTHING = {"augment": True, "symmetries": "all", "schedule": "one-cycle", "weight_decay": 0.1, "ensemble": 2}
FITS = [
    pytest.param(*volume_fit(keep_model=True, precision="bfloat16"), id="contrastive"),
    pytest.param(
        *volume_fit({"loss": "simclr", "stem": "gentle", "test_flips": True} | EVERYTHING, keep_model=True),
        id="options",
    ),
    pytest.param(*image_fit(keep_model=True), id="curriculum"),
]


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS, ids=str)
def test_each_method_learns_three_classes(method):
    request, pixels = volume_fit(method | {"epochs": 6, "batch_size": 15, "width": 8}, 90, classes=3, held_out=30)
    probabilities = run_fit(request, pixels).probabilities
    assert probabilities.dtype == np.float64
    assert roc_auc_score(np.arange(30) % 3, probabilities, multi_class="ovr") > 0.85


@pytest.mark.slow
@pytest.mark.parametrize(("fit", "pixels"), FITS)
def test_a_fit_repeats_whatever_ran_before_and_leaves_random_streams_alone(fit, pixels):
    first = run_fit(fit, pixels)
    assert run_fit(replace(fit, seed=8), pixels).weights != first.weights
    torch.manual_seed(1), np.random.seed(1), random.seed(1)
    assert_identical(run_fit(fit, pixels), first)
    after = torch.rand(1), np.random.rand(), random.random()
    torch.manual_seed(1), np.random.seed(1), random.seed(1)
    assert after == (torch.rand(1), np.random.rand(), random.random())


@pytest.mark.slow
@pytest.mark.parametrize(("fit", "pixels"), FITS)
def test_training_depends_on_neither_row_numbers_nor_other_rows(fit, pixels):
    expected = run_fit(fit, pixels)
    spoiled = np.concatenate([pixels, np.zeros_like(pixels)])[::-1].copy()
    last = len(spoiled) - 1
    spoiled[last - fit.held_out[0][0]] = 1
    found = run_fit(replace(fit, train=last - fit.train, held_out=[last - rows for rows in fit.held_out]), spoiled)
    assert found.weights == expected.weights
    np.testing.assert_array_equal(found.probabilities[1:], expected.probabilities[1:])
    assert (found.probabilities[0] != expected.probabilities[0]).any()


def test_a_group_scores_the_same_without_the_other_in_training_precision():
    request, pixels = volume_fit(precision="bfloat16", held_out=10)
    both, second = run_fit(request, pixels), run_fit(replace(request, held_out=request.held_out[1:]), pixels)
    np.testing.assert_array_equal(both.probabilities[5:], second.probabilities)
    assert both.weights is both.embeddings is both.gradcam is None


@pytest.mark.parametrize(("fit", "pixels"), FITS)
def test_saved_weights_reproduce_the_fit_alone_or_in_a_batch(fit, pixels):
    result, held_out = run_fit(fit, pixels), pixels[np.concatenate(fit.held_out)]
    model = fit.recipe, fit.settings, fit.classes, result.weights
    together = prediction.predict(*model, held_out, gradcam=True)
    for name in ("probabilities", "embeddings", "gradcam"):
        np.testing.assert_array_equal(getattr(together, name), getattr(result, name))
    np.testing.assert_array_equal(prediction.predict(*model, held_out[3:4]).probabilities, result.probabilities[3:4])
    with pytest.raises(RecipeError, match="damaged"):
        prediction.predict(*model[:3], result.weights[:-9], held_out)


def test_weights_keep_their_released_names():
    names = set(safetensors.torch.load(run_fit(*volume_fit(keep_model=True)).weights))
    assert names >= {
        "encoder.conv1.weight",
        "encoder.layer2.0.downsample.1.running_var",
        "head.bias",
        "projection.2.bias",
    }


@pytest.mark.parametrize(("count", "batch_size"), [(17, 8), (11, 128), (10, 4)])
@pytest.mark.parametrize("loss", ["ce", "simclr", "supcon+ce"])
def test_a_last_batch_of_one_or_an_oversized_batch_trains(count, batch_size, loss):
    result = run_fit(*volume_fit({"loss": loss, "batch_size": batch_size, "epochs": 1}, count))
    assert np.isfinite([row["loss"] for row in result.curve]).all()
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1, atol=1e-6)


@pytest.mark.parametrize("method", [{"loss": "ce", "class_weights": True}, {"loss": "supcon"}])
def test_a_class_missing_from_training_is_learnt_to_be_unlikely(method):
    request, pixels = volume_fit(method | {"epochs": 8, "lr": 0.02})
    probabilities = run_fit(replace(request, classes=3), pixels).probabilities
    assert probabilities[:, 2].mean() < 0.1  # a third, untrained
    assert roc_auc_score(np.arange(8) % 2, probabilities[:, 1]) > 0.85


def test_a_budget_is_a_share_of_every_stages_epochs():
    def epochs(budget, **chosen):
        return [(row["stage"], row["epoch"]) for row in run_fit(*image_fit(chosen, budget=budget)).curve]

    assert epochs(1 / 3, patch_epochs=1, epochs=6) == [("patches", 1), ("images", 1), ("images", 2)]
    assert epochs(0.01, patch_epochs=0, finetune="all") == [("images", 1)]


def test_a_short_fit_predicts_with_the_statistics_of_its_final_weights():
    request, pixels = volume_fit({"loss": "ce", "epochs": 1, "batch_size": 32, "lr": 0.05}, 40)
    network, _ = PreparedFit.prepare(request, pixels).train(0, None)
    volumes = torch.tensor(pixels[request.train]).float()
    saved, exact = network.eval()(volumes), network.train()(volumes)
    assert (saved - exact).abs().mean() < 0.1 * exact.std()


def test_test_flips_make_predictions_symmetric():
    request, pixels = volume_fit({"test_flips": True})
    mirrored = np.concatenate([pixels[:-1], pixels[-2:-1, :, ::-1, :, ::-1]])
    *_, one, other = run_fit(request, mirrored).probabilities
    np.testing.assert_allclose(one, other, atol=1e-6)


def test_an_ensemble_is_the_mean_of_different_members():
    request, pixels = volume_fit({"ensemble": 2}, keep_model=True)
    result, votes = run_fit(request, pixels), []
    for prefix in ("members.0.", "members.1."):
        tensors = safetensors.torch.load(result.weights).items()
        weights = safetensors.torch.save(
            {name.removeprefix(prefix): t for name, t in tensors if name.startswith(prefix)}
        )
        votes.append(
            prediction.predict(
                RecipeReference("contrastive"), request.settings | {"ensemble": 1}, 2, weights, pixels[-8:]
            )
        )
    assert not np.allclose(votes[0].probabilities, votes[1].probabilities)
    np.testing.assert_allclose(result.probabilities, np.mean([vote.probabilities for vote in votes], axis=0), atol=1e-6)


def test_resident_data_gives_the_same_fit_as_streamed(monkeypatch):
    request, pixels = volume_fit(count=80, keep_model=True)
    streamed = run_fit(request, pixels)
    monkeypatch.setattr(TrainingSet, "_fits_on_device", lambda self: True)
    assert_identical(run_fit(request, pixels), streamed)


def test_divergence_in_training_or_prediction_is_named():
    with pytest.raises(Diverged, match="loss"):
        run_fit(*volume_fit({"lr": 1e30}))
    request, pixels = volume_fit()
    with pytest.raises(Diverged, match="predictions"):
        run_fit(request, np.concatenate([pixels[:-1], np.full_like(pixels[:1], np.nan)]))


def test_a_held_out_row_is_never_trained_on():
    request, pixels = volume_fit()
    with pytest.raises(ValueError, match="also a training row"):
        run_fit(replace(request, held_out=[request.train[:1]]), pixels)
