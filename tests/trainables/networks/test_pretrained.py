import hashlib

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from tests.trainables.own_recipes import from_the_manual, write
from tests.trainables.tiny_fits import image_fit, planted, request_for
from trainables.contract.references import RecipeReference, WeightsFile
from trainables.contract.request import RecipeError
from trainables.inference import prediction
from trainables.networks import pretrained
from trainables.networks.stored_weights import whole_weights
from trainables.recipes import catalogue
from trainables.training.fit import run_fit


def test_missing_weights_never_become_a_random_start(local_weights, monkeypatch):
    def offline(*arguments):
        raise OSError("no route")

    _, file = local_weights
    deeper = file.with_name("resnet34")
    names = timm.create_model("resnet34", device="meta").state_dict()
    safetensors.torch.save_file({name: torch.zeros(1) for name in names}, deeper)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    for chosen, message in [
        ({"model": "resnet18"}, "could not download timm/resnet18"),
        ({"model": "resnet81"}, "nearest are resnet18"),
        ({"model": "resnet18.nope"}, "resnet18.a1_in1k"),
        ({"model": "test_vit", "weights": str(file)}, "does not hold weights"),
        ({"model": "resnet18", "weights": str(deeper)}, "left over"),
        ({"model": "test_resnet", "weights": __file__}, "does not hold weights"),
        ({"weights": str(file.with_name("absent"))}, "no file"),
    ]:
        with pytest.raises(RecipeError, match=message):
            catalogue.pretrained_file(RecipeReference("curriculum"), chosen)
    with pytest.raises(RecipeError, match="ask for pretrained weights"):
        run_fit(*image_fit({"pretrained": True}))


@pytest.mark.parametrize("source", ["hub", "local file"])
def test_a_users_recipe_gets_a_timm_models_weights_as_the_built_in_one_does(
    local_weights, tmp_path, monkeypatch, source
):
    (model, file), asked = local_weights, []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda repository, _: asked.append(repository) or file)
    recipe = write(tmp_path, from_the_manual()["TwoLayerHead"], "TwoLayerHead")
    chosen = {"model": "test_resnet", "epochs": 1, "weights": None if source == "hub" else str(file)}

    found = catalogue.pretrained_file(recipe, chosen)
    assert found == WeightsFile(file, hashlib.sha256(file.read_bytes()).hexdigest())
    assert found == catalogue.pretrained_file(RecipeReference("curriculum"), chosen | {"lr": 0.5})
    assert asked == (["timm/test_resnet.r160_in1k"] if source == "hub" else [])

    pixels, labels, _ = planted(14, (3, 32, 32))
    on_a_worker = found.at(file.rename(tmp_path / "sent"))
    result = run_fit(request_for(recipe, chosen, labels, keep_model=True, pretrained=on_a_worker), pixels)
    weights = whole_weights([result.weights], [on_a_worker])
    saved = safetensors.torch.load(weights)
    assert all(torch.equal(saved[f"encoder.model.{n}"], t) for n, t in model.state_dict().items() if n[:2] != "fc")

    on_a_worker.path.unlink()
    again = prediction.predict(recipe, chosen, 2, weights, pixels[-8:])
    np.testing.assert_array_equal(again.probabilities, result.probabilities)
    with pytest.raises(RecipeError, match="ask for pretrained weights"):
        run_fit(request_for(recipe, chosen, labels), pixels)


def test_a_users_settings_that_only_share_those_names_ask_for_no_download(tmp_path):
    recipe = write(tmp_path, "def net(classes, model='my own', pretrained=True, weights=None): ...")
    assert catalogue.pretrained_file(recipe, {}) is None
    for content in (b"one", b"another"):
        (file := tmp_path / "weights").write_bytes(content)
        assert catalogue.pretrained_file(recipe, {"weights": str(file)}).digest == hashlib.sha256(content).hexdigest()


@pytest.fixture(autouse=True)
def nothing_found_yet():
    pretrained._find_once.cache_clear()
    yield
    pretrained._find_once.cache_clear()
