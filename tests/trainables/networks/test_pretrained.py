import hashlib
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub import constants

from tests.trainables.own_recipes import from_the_manual, write
from tests.trainables.tiny_fits import image_fit, planted, request_for
from trainables.contract.references import RecipeReference, WeightsFile, WeightsSource
from trainables.contract.request import RecipeError
from trainables.inference import prediction
from trainables.networks import pretrained, published
from trainables.networks.stored_weights import whole_weights
from trainables.recipes import catalogue
from trainables.training.fit import run_fit


def test_missing_weights_never_become_a_random_start(local_weights):
    _, file = local_weights
    deeper = file.with_name("resnet34")
    names = timm.create_model("resnet34", device="meta").state_dict()
    safetensors.torch.save_file({name: torch.zeros(1) for name in names}, deeper)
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
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", lambda url, timeout: None)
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


def test_with_no_internet_the_file_is_found_where_the_message_says_to_put_it(local_weights):
    name, (_, file) = "test_resnet.r160_in1k", local_weights
    message = pretrained.why_unavailable(name)
    _, link, _, place, _ = map(str.strip, message.splitlines())
    assert link.endswith(f"/timm/{name}/resolve/main/model.safetensors")
    with pytest.raises(RecipeError, match=place):
        pretrained.find(WeightsSource(None, name, download=True))

    (copy := Path(place)).parent.mkdir(parents=True)
    copy.write_text("an error page, saved by a browser")
    with pytest.raises(RecipeError, match="does not hold weights"):
        pretrained.find(WeightsSource(None, name, download=True))
    file.rename(copy)
    assert pretrained.why_unavailable(name) is None
    assert pretrained.find(WeightsSource(None, name, download=True)).path == copy


def test_cached_weights_and_random_starts_need_neither_timm_nor_the_hub(tmp_path, monkeypatch):
    name, commit = "resnet18.a1_in1k", "0" * 40
    folder = tmp_path / "hub" / f"models--timm--{name}"
    for path, text in [("refs/main", commit), (f"snapshots/{commit}/model.safetensors", "weights")]:
        (folder / path).parent.mkdir(parents=True)
        (folder / path).write_text(text)
    monkeypatch.delitem(sys.modules, "timm")
    monkeypatch.setattr(pretrained, "_find_in_child", lambda model, *_: pytest.fail(f"timm was asked about {model}"))
    assert pretrained.find(WeightsSource(None, name, download=True)).path == folder / path
    assert pretrained.find(WeightsSource(None, "test_resnet")) is None
    assert pretrained.why_unavailable(name) is None
    assert not any(map(pretrained._is_in_timms_source, ["resnet1", "resnet18.a1", "_create_resnet"]))


@pytest.fixture(autouse=True)
def nothing_found_yet_and_a_hub_that_never_answers(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_: f"http://127.0.0.1:{silent.getsockname()[1]}/")
        monkeypatch.setattr(published, "PATIENCE", 0.05)
        monkeypatch.setattr(constants, "HF_HOME", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        pretrained._find_once.cache_clear()
        yield
        pretrained._find_once.cache_clear()
