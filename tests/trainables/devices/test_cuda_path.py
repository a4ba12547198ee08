"""Every built-in method's CUDA path, on a pretend card, against the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks import gpu
from tests.trainables.tiny_fits import assert_identical, image_fit, volume_fit
from trainables.contract.references import RecipeReference
from trainables.contract.request import RecipeError
from trainables.devices import hardware
from trainables.inference import prediction
from trainables.recipes import catalogue, losses
from trainables.training import training_set
from trainables.training.contract_check import check_recipe
from trainables.training.fit import run_fit


def assert_passes(verdict):
    assert verdict[0], verdict[1]


def test_the_command_lists_every_built_in_method():
    on_cpus = {"table", "ensemble"}
    assert {recipe for recipe, _ in gpu.METHODS.values()} | {gpu.PROBE} == set(catalogue.BUILT_IN_RECIPES) - on_cpus
    losses = {chosen["loss"] for _, chosen in gpu.METHODS.values() if "loss" in chosen}
    assert losses == set(catalogue.settings_type(RecipeReference("contrastive")).__annotations__["loss"].__args__)


@pytest.mark.slow
@pytest.mark.parametrize("method", gpu.METHODS)
def test_a_method_trains_predicts_and_explains_as_on_the_cpu(card, method):
    job = gpu.job(method, "bfloat16", small=True, samples=8)
    assert_passes(gpu.steps_as_on_cpu(job))
    assert_passes(gpu.predicts_as_on_cpu(job))
    assert card.calls["convolution_backward"] and card.calls["_fused_adamw_"]
    assert not card.calls["max_pool3d_with_indices"]  # its gradient does not repeat on CUDA


@pytest.mark.parametrize("kind", ["images", "volumes"])
def test_a_probe_encodes_as_on_the_cpu(card, kind):
    assert_passes(gpu.encodes_as_on_cpu(gpu.job(f"finetune-{kind}", "float32", small=True).pixels, small=True))
    assert card.calls["convolution"]


@pytest.mark.parametrize(
    ("method", "precision"), [("simclr", "float16"), ("supcon+ce", "bfloat16"), ("curriculum", "float16")]
)
@pytest.mark.slow
def test_a_fit_resumes_from_its_snapshots(card, method, precision):
    assert_passes(gpu.repeats(gpu.job(method, precision, small=True, samples=10)))
    assert bool(card.calls["_amp_update_scale_"]) == (precision == "float16")


@pytest.mark.slow
@pytest.mark.parametrize(
    "fit",
    [
        volume_fit({"stem": "gentle", "symmetries": "all", "test_flips": True, "positives": "outside"}, count=14),
        volume_fit({"depth": 50, "width": 1, "loss": "ce", "class_weights": True}, count=14),
        image_fit({"augment": False, "ensemble": 2, "schedule": "cosine"}),
    ],
    ids=["volume options", "bottlenecks", "image options"],
)
def test_the_other_settings_stay_on_the_card_and_their_weights_load(card, fit):
    request, pixels = replace(fit[0], budget=0.5, keep_model=True, held_out=fit[0].held_out[:1]), fit[1]
    trained = run_fit(request, pixels)
    loaded = prediction.predict(request.recipe, request.settings, 2, trained.weights, pixels[request.held_out[0]])
    np.testing.assert_array_equal(loaded.probabilities, trained.probabilities)


def test_a_cohort_too_large_for_a_share_is_streamed_to_the_same_result(card):
    request, pixels = volume_fit({"epochs": 1}, count=16)
    resident = run_fit(request, pixels)
    cohort_bytes = pixels[request.train].nbytes
    with hardware.borrowed(1, (600 * 2**20 + 5 * cohort_bytes) / card.total_memory):
        assert training_set.TrainingSet(request, pixels)._resident is None
    assert training_set.TrainingSet(request, pixels)._resident.is_cuda
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training_set, "_RESIDENT_SHARE", 0)
        assert_identical(run_fit(request, pixels), resident)


def test_a_tensor_left_on_the_cpu_is_an_error(card, monkeypatch):
    pairs = losses._pairs
    monkeypatch.setattr(losses, "_pairs", lambda *given: (*pairs(*given)[:2], torch.eye(len(given[1])).bool()))
    with pytest.raises(RuntimeError, match="same device"):
        run_fit(*volume_fit())


def test_a_share_of_zero_never_touches_the_card(card, monkeypatch):
    for name in ("get_rng_state", "manual_seed", "set_per_process_memory_fraction", "get_device_properties"):
        monkeypatch.setattr(torch.cuda, name, None)
    hardware.set_up(1, 0)
    assert np.isfinite(run_fit(*volume_fit({"epochs": 1, "loss": "supcon"}, keep_model=True)).probabilities).all()
    assert not card.calls
    assert (hardware.describe().gpu_bytes, hardware.describe().gpu_fault) == (0, None)


def recipe_file(tmp_path, line):
    file = tmp_path / "mine.py"
    file.write_text(f"""
import torch
class Net(torch.nn.Linear):
    def forward(self, x):
        {line}
        return super().forward(x.flatten(1))
def net(classes, epochs=2):
    return Net(8, classes)
""")
    return f"{file}:net"


def test_check_recipe_and_predict_are_set_up_as_a_fit_is(card, tmp_path):
    line = "assert x.is_cuda and torch.are_deterministic_algorithms_enabled() and not torch.backends.cudnn.allow_tf32"
    assert len(check_recipe(recipe_file(tmp_path, line), (1, 2, 2, 2))) == 7
    assert not torch.are_deterministic_algorithms_enabled() and torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("torch.zeros(1).put_(torch.tensor([0]), torch.ones(1))", "no deterministic GPU kernel for put_"),
        ("raise RuntimeError('CUDA error: CUBLAS_STATUS_ALLOC_FAILED')", "ran out of GPU memory"),
    ],
)
def test_check_recipe_names_what_the_card_cannot_do(card, tmp_path, line, message):
    with pytest.raises(RecipeError, match=message):
        check_recipe(recipe_file(tmp_path, line), (1, 2, 2, 2))
