import numpy as np
import pytest
import safetensors.torch
import torch

from data_prep.settings import Preprocessing
from orchestrator.study.descriptions import describe_methods
from orchestrator.study.reading import build_study
from orchestrator.study.recipe_settings import corners_of, with_defaults_for
from tests.trainables.tiny_fits import planted, request_for
from trainables.contract.references import RecipeReference, WeightsFile, WeightsSource
from trainables.contract.request import RecipeError
from trainables.inference import prediction
from trainables.networks.stored_weights import whole_weights
from trainables.networks.timm_encoder import TimmEncoder
from trainables.networks.tuned_encoder import TunedEncoder, first_blocks
from trainables.recipes import catalogue
from trainables.training.fit import PreparedFit, run_fit

FINETUNE = RecipeReference("finetune")
VOLUME, IMAGE = (32, 32, 32), (400, 500)


def method_for(edges, crop=None, classes=(), **written):
    study = build_study({"data": {"manifest": "unread.csv"}, "methods": {"m": {"recipe": "finetune", **written}}})
    kind = "volume" if len(edges) == 3 else "image"
    return with_defaults_for(Preprocessing(kind=kind, size=edges, crop=crop), study.methods["m"], classes)


def settings_for(edges, **written):
    return corners_of(method_for(edges, **written))[0]


@pytest.mark.parametrize(
    ("edges", "written", "downloaded"),
    [
        (VOLUME, {}, None),
        (VOLUME, {"pretrained": True}, "resnet18"),
        (VOLUME, {"model": "resnet50"}, "resnet50"),
        (IMAGE, {}, "resnet18"),
        (IMAGE, {"pretrained": False}, None),
    ],
)
def test_only_weights_that_are_used_are_asked_for(edges, written, downloaded):
    settings = settings_for(edges, **written)
    catalogue.check_data(FINETUNE, settings, (3, *edges))
    source = catalogue.weights_source(FINETUNE, settings)
    assert source == WeightsSource(None, downloaded, download=True) if downloaded else source.is_random
    assert settings["pretrained"] == bool(downloaded)


def test_what_a_study_gives_stays_even_where_it_is_another_kinds_default():
    assert settings_for(IMAGE)["input_size"] == 224
    method = method_for(IMAGE, input_size=None, lr={"log": [1e-4, 1e-2]})
    assert (method.settings["input_size"], list(method.ranges)) == (None, ["lr"])


def test_a_timm_model_sees_samples_in_proportion_and_our_own_only_shrinks_long_axes():
    def seen(edges, **written):
        return catalogue.load_recipe(FINETUNE, settings_for(edges, **written)).settings.input_edges(edges)

    assert (seen(IMAGE), seen((28, 28)), seen((100, 150))) == ((179, 224), (96, 96), (100, 150))
    assert (seen((64, 64, 20), input_size=32), seen(VOLUME, input_size=48)) == ((32, 32, 20), VOLUME)
    assert seen(VOLUME, input_size=48, model="resnet18") == (48, 48, 48)


def test_only_a_crop_is_mirrored_unasked():
    whole, cropped = settings_for(VOLUME), settings_for(VOLUME, crop="mask")
    assert (whole["symmetries"], whole["test_flips"]) == ("none", False)
    assert (cropped["symmetries"], cropped["test_flips"]) == ("flips", True)


def test_a_crop_is_not_mirrored_unasked_where_a_class_is_a_side():
    def mirrored(*classes, **written):
        settings = settings_for(VOLUME, crop="mask", classes=classes, **written)
        return settings["symmetries"] != "none" or settings["test_flips"]

    assert not (mirrored("kidney_left", "liver") or mirrored("RightLung", "heart") or mirrored("L", "R"))
    assert mirrored("bright", "cleft") and mirrored("BI-RADS 4", "R") and mirrored("L", "R", symmetries="flips")


@pytest.mark.parametrize(
    ("edges", "written", "message"),
    [
        (IMAGE, {"model": "resnet3d"}, "takes volumes"),
        (VOLUME, {"model": "resnet3d", "pretrained": True}, "no pretrained weights"),
        (VOLUME, {"model": "convnext_tiny"}, "convnext_tiny cannot be made 3D"),
        (VOLUME, {"model": "resnet50d"}, "resnet50d cannot be made 3D"),
        (IMAGE, {"acs": True}, "acs: false for images"),
        (VOLUME, {"model": "resnet3d", "weights": "mine.pt"}, "no pretrained weights"),
        (VOLUME, {"model": "resnet18", "width": 24}, "width shapes model: resnet3d only"),
    ],
)
def test_settings_that_cannot_work_are_refused(edges, written, message):
    with pytest.raises(RecipeError, match=message):
        catalogue.check_data(FINETUNE, settings_for(edges, **written), (3, *edges))


def test_by_default_a_label_that_is_a_side_is_learnt_and_the_saved_weights_predict_the_same():
    labels = np.arange(32) % 2
    pixels = np.random.default_rng(0).normal(0, 0.1, (32, 2, 20, 14, 9)).astype(np.float16)
    pixels[labels == 0, 1, 2:7], pixels[labels == 1, 1, -7:-2] = 1, 1
    settings = settings_for(pixels.shape[2:], epochs=8, batch_size=12, width=4, input_size=16)
    result = run_fit(request_for("finetune", settings, labels, keep_model=True), pixels)
    assert (result.probabilities.argmax(axis=1) == labels[-8:]).all()
    assert result.gradcam.ndim == 4
    again = prediction.predict(FINETUNE, settings, 2, result.weights, pixels[-8:])
    np.testing.assert_array_equal(again.probabilities, result.probabilities)


def test_frozen_blocks_keep_their_weights_and_statistics_and_the_rest_train(local_weights):
    model, file = local_weights
    pixels, labels, _ = planted(14, (3, 60, 80), lesion=8)
    settings = settings_for((60, 80), model="test_resnet", weights=str(file), frozen=0.6, epochs=3, input_size=40)
    pretrained = WeightsFile.read(file)
    result = run_fit(request_for("finetune", settings, labels, keep_model=True, pretrained=pretrained), pixels)
    whole = whole_weights([result.weights], [pretrained])
    trained = safetensors.torch.load(whole)
    changed = {
        name.partition(".")[0]
        for name, tensor in model.state_dict().items()
        if not torch.equal(trained.get(f"encoder.body.model.{name}", tensor), tensor)
    }
    assert changed == {"layer3", "layer4"}
    again = prediction.predict(FINETUNE, settings, 2, whole, pixels[-8:], gradcam=True)
    np.testing.assert_array_equal(again.probabilities, result.probabilities)
    assert again.gradcam.shape == (8, 4, 5)


@pytest.mark.parametrize("name", ["test_vit", "test_convnext", "test_efficientnet"])
def test_other_families_freeze_a_beginning_and_train_an_end(name):
    body = TimmEncoder(name, None)
    encoder = TunedEncoder(body, (32, 32), first_blocks(body.model, 0.5)).train()
    encoder(torch.randn(2, 3, 50, 50)).square().sum().backward()
    trains = [parameter.grad is not None for parameter in encoder.parameters()]
    assert trains == sorted(trains)
    assert 0.2 < np.mean(trains) < 0.8


def test_a_random_start_freezes_nothing():
    pixels, labels, _ = planted(12, (3, 32, 32))
    settings = settings_for((32, 32), model="test_resnet", pretrained=False, frozen=0.6)
    network = PreparedFit.prepare(request_for("finetune", settings, labels), pixels).build(0)
    assert all(parameter.requires_grad for parameter in network.parameters())


def test_a_2d_resnet_trains_on_volumes_and_shows_where_it_looked():
    pixels, labels, _ = planted(6, (1, 16, 16, 8))
    settings = settings_for((16, 16, 8), model="resnet18", pretrained=False, epochs=1)
    result = run_fit(request_for("finetune", settings, labels, held_out=2, keep_model=True), pixels)
    assert (result.gradcam.shape, result.embeddings.shape) == ((2, 4, 4, 2), (2, 512))


def test_the_methods_say_what_was_done():
    methods = {"own": method_for(VOLUME), "lifted": method_for(VOLUME, model="resnet18"), "flat": method_for(IMAGE)}
    told = {name: " ".join(sentences) for name, sentences in describe_methods(methods).items()}
    for words, where in {"random weights": {"own"}, "frozen": {"flat"}, "ACS": {"lifted"}}.items():
        assert {name for name in told if words in told[name]} == where
