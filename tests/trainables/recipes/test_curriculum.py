import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.linear_model import LogisticRegression

from tests.trainables.tiny_fits import CURRICULUM, image_fit, planted, request_for
from trainables.contract.references import RecipeReference, WeightsFile
from trainables.inference import prediction
from trainables.networks import frozen
from trainables.networks.inputs import as_input
from trainables.networks.stored_weights import whole_weights
from trainables.networks.timm_encoder import TimmEncoder
from trainables.recipes import catalogue
from trainables.training.fit import PreparedFit, run_fit
from trainables.training.loop import StageRun


class WatchedPixels(np.ndarray):
    """Notes the rows that are read."""

    def __getitem__(self, rows):
        self.read.update(np.arange(len(self))[rows].ravel().tolist())
        return np.asarray(self)[rows]


def test_training_reads_only_training_rows():
    request, pixels = image_fit()
    watched = pixels.view(WatchedPixels)
    watched.read = set()
    request = replace(request, train=request.train + 3, held_out=[np.array([0, 13])])
    PreparedFit.prepare(request, watched).train(0, None)
    assert watched.read == set(request.train)


def test_patches_follow_their_own_images_marks():
    pixels, labels, corners = planted(20, (3, 64, 64), lesion=6)
    rows = np.flatnonzero(labels)[::-1]
    lesions = [[[x, y, x + 6, y + 6]] for y, x in corners[rows]]
    request = request_for("curriculum", CURRICULUM, labels, train=rows, labels=np.arange(10) % 2, lesions=lesions)
    fit = PreparedFit.prepare(replace(request, held_out=[]), pixels)
    patches = fit.data.patches(np.tile(np.arange(10), 4), fit.stages[0].patches, np.random.default_rng(0))
    assert patches.shape == (40, 3, 16, 16)
    assert ((patches[:, 0] == 1).sum(dim=(1, 2)) == 36).all()


@pytest.mark.parametrize("augment", [False, True])
def test_a_frozen_stage_changes_only_the_head(augment):
    def changed_by_more_epochs(finetune):
        fits = [image_fit({"augment": augment, "finetune": finetune, "epochs": n}, keep_model=True) for n in (1, 2)]
        short, long = (safetensors.torch.load(run_fit(*fit).weights) for fit in fits)
        return {name for name in short if not torch.equal(short[name], long[name])}

    assert changed_by_more_epochs("head-by-epochs") == {"head.weight", "head.bias"}
    assert changed_by_more_epochs("all") > {"encoder.model.conv1.0.weight", "encoder.model.bn1.running_mean"}


def test_the_last_layer_is_the_logistic_regression_of_the_patch_stages_features():
    request, pixels = image_fit({"finetune": "head", "epochs": 1}, count=21)
    network, _ = PreparedFit.prepare(request, pixels).train(0, None)
    with torch.no_grad():
        features = network.eval().encoder(as_input(torch.tensor(pixels))).double().numpy()
    features -= features[request.train].mean(axis=0)
    features /= np.sqrt(np.square(features[request.train]).mean())
    # With two classes scikit-learn has one vector of weights where the head has two, which halves its penalty.
    reference = LogisticRegression(C=2, class_weight="balanced", tol=1e-10, max_iter=10_000)
    expected = reference.fit(features[request.train], request.labels).predict_proba(features[-8:])
    np.testing.assert_allclose(run_fit(request, pixels).probabilities, expected, atol=2e-3)


@pytest.mark.parametrize("finetune", ["head", "head-by-epochs"])
def test_fits_on_an_untouched_encoder_read_each_image_once_and_in_any_order(finetune, local_weights, monkeypatch):
    chosen = {"pretrained": True, "weights": str(local_weights[1]), "patch_epochs": 0, "augment": False}
    first, pixels = image_fit(chosen | {"finetune": finetune})
    first = replace(first, pretrained=catalogue.pretrained_file(first.recipe, first.settings))
    other = replace(first, train=first.train + 8, held_out=[np.arange(8)], settings=first.settings | {"lr": 0.1})
    monkeypatch.setattr(frozen, "_remembered", {})
    alone = run_fit(other, pixels)
    frozen._remembered.clear()
    run_fit(first, pixels)
    images, read, forward = as_input(torch.tensor(pixels)), [], TimmEncoder.forward
    monkeypatch.setattr(TimmEncoder, "forward", lambda encoder, batch: read.extend(batch) or forward(encoder, batch))
    np.testing.assert_array_equal(run_fit(other, pixels).probabilities, alone.probabilities)
    assert read and not any(torch.equal(one, image) for one in read for image in images)


def test_encoding_once_equals_encoding_every_epoch(monkeypatch):
    request, pixels = image_fit({"augment": False, "epochs": 4})
    once = run_fit(request, pixels)
    monkeypatch.setattr(StageRun, "encodes_once", False)
    np.testing.assert_allclose(once.probabilities, run_fit(request, pixels).probabilities, atol=1e-5)


def test_class_weights_come_from_the_training_rows():
    request, pixels = image_fit(labels=np.array([0, 0, 0, 0, 0, 1]))
    np.testing.assert_allclose(PreparedFit.prepare(request, pixels).data.class_weights, [6 / 10, 6 / 2])


def test_a_linear_probe_keeps_the_local_weights_and_predicts_without_their_file(local_weights):
    model, file = local_weights
    request, pixels = image_fit({"pretrained": True, "weights": str(file), "patch_epochs": 0}, keep_model=True)
    result = run_fit(
        replace(request, pretrained=catalogue.pretrained_file(RecipeReference("curriculum"), request.settings)), pixels
    )
    weights = whole_weights([result.weights], [WeightsFile.read(file)])
    saved = safetensors.torch.load(weights)
    assert all(torch.equal(saved[f"encoder.model.{n}"], t) for n, t in model.state_dict().items() if n[:2] != "fc")
    file.unlink()
    again = prediction.predict(RecipeReference("curriculum"), request.settings, 2, weights, pixels[-8:])
    np.testing.assert_array_equal(again.probabilities, result.probabilities)


@pytest.mark.parametrize(
    ("model", "edges"), [("test_vit", None), ("test_convnext", (4, 4)), ("test_efficientnet", (4, 4))]
)
def test_other_families_train_on_patches_then_images(model, edges):
    pixels, labels, _ = planted(6, (3, 64, 64))
    chosen = CURRICULUM | {"model": model, "patch_size": 40, "epochs": 1}
    result = run_fit(request_for("curriculum", chosen, labels, held_out=2, keep_model=True), pixels)
    assert result.probabilities.shape == (2, 2)
    assert (None if result.gradcam is None else result.gradcam.shape[1:]) == edges


def test_a_large_cohort_is_never_copied():
    cohort = np.broadcast_to(np.zeros((1, 3, 512, 512), np.uint8), (15_002, 3, 512, 512))
    request = request_for("curriculum", CURRICULUM | {"batch_size": 2}, np.arange(15_002) % 2, held_out=2)
    tracemalloc.start()
    fit = PreparedFit.prepare(request, cohort)
    for stage in fit.stages:
        StageRun(fit.build(0), stage, fit.data, request, 0).advance()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < cohort.nbytes / 200
