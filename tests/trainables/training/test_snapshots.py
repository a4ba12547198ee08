import re
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import timm

from tests.trainables.tiny_fits import assert_identical, image_fit, volume_fit
from trainables.contract.references import WeightsFile
from trainables.training.fit import run_fit
from trainables.training.loop import StageRun


class Killed(Exception):
    pass


class Store(dict):
    def __init__(self, dies_at_save=None):
        self.saves, self.dies_at_save = 0, dies_at_save

    def load(self, name):
        return self.get(name)

    def save(self, name, content):
        assert re.fullmatch("[a-z0-9-]+", name)
        self[name] = content
        self.saves += 1
        if self.saves == self.dies_at_save:
            raise Killed


@pytest.fixture
def steps_with(monkeypatch):
    """Checks that a fit is the same with a store as without, and gives the steps it took with and without."""
    steps, advance = [], StageRun.advance
    monkeypatch.setattr(StageRun, "advance", lambda run: (steps.append(run.stage.name), advance(run)))

    def count(store, request, pixels):
        request = replace(request, keep_model=True)
        steps.clear()
        expected, without = run_fit(request, pixels), len(steps)
        assert_identical(run_fit(request, pixels, store), expected)
        return len(steps) - without, without

    return count


@pytest.mark.slow
@pytest.mark.parametrize("chosen", [{"augment": True}, {"loss": "supcon"}])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_promoted_fit_continues(steps_with, chosen, precision):
    store = Store()
    counts = [
        steps_with(store, *volume_fit(chosen | {"epochs": 4}, budget=b, precision=precision)) for b in (0.25, 0.5, 1)
    ]
    assert counts == [(2, 2), (2, 4), (4, 8)]
    assert (store.saves, len(store)) == (2, 1)


@pytest.mark.parametrize("schedule", ["cosine", "one-cycle"])
def test_a_scheduled_fit_goes_on_from_a_shorter_one(steps_with, schedule):
    store, chosen = Store(), {"epochs": 4, "schedule": schedule}
    run_fit(*volume_fit(chosen, budget=0.25), store)
    assert steps_with(store, *volume_fit(chosen)) == (6, 8)


def test_a_shorter_fit_ignores_a_later_state(steps_with):
    store = Store()
    run_fit(*volume_fit({"epochs": 4}, budget=0.5), store)
    assert steps_with(store, *volume_fit({"epochs": 4}, budget=0.25)) == (2, 2)


@pytest.mark.parametrize(
    "fit",
    [volume_fit(), volume_fit(budget=0.5, lineage="")],
    ids=["full budget", "no lineage"],
)
def test_nothing_is_saved_that_nothing_can_reuse(fit):
    store = Store()
    run_fit(*fit, store)
    assert not store


@pytest.mark.slow
@pytest.mark.parametrize("saves", [1, 3, 4, 6, 9])
def test_a_killed_fit_resumes_at_its_step(steps_with, saves):
    request, pixels = image_fit({"ensemble": 2, "schedule": "one-cycle"})
    store = Store(dies_at_save=saves)
    with pytest.raises(Killed):
        run_fit(request, pixels, store, snapshot_seconds=0)
    assert steps_with(store, request, pixels) == (10 - saves, 10)


@pytest.mark.slow
def test_methods_share_a_first_stage_and_promotion_continues_it(steps_with):
    store = Store()
    assert steps_with(store, *image_fit({"patch_epochs": 2}, budget=0.5)) == (4, 4)
    assert steps_with(store, *image_fit({"patch_epochs": 2})) == (5, 8)
    assert steps_with(store, *image_fit({"patch_epochs": 2, "finetune": "all", "epochs": 1})) == (1, 7)
    assert len(store) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chosen", "changes"),
    [({"lr": 0.01}, {}), ({}, {"lineage": "other"}), ({}, {"seed": 1}), ({}, {"precision": "bfloat16"})],
)
def test_another_fits_state_is_never_taken(steps_with, chosen, changes):
    store = Store()
    run_fit(*volume_fit(budget=0.5), store)
    assert steps_with(store, *volume_fit(chosen, **changes)) == (4, 4)


@pytest.mark.slow
def test_new_weights_under_an_old_path_start_afresh(steps_with, tmp_path):
    store, file = Store(), tmp_path / "weights.safetensors"
    for _ in range(2):
        safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), file)
        fit = image_fit({"pretrained": True, "weights": str(file)}, pretrained=WeightsFile.read(file))
        assert steps_with(store, *fit) == (5, 5)


def flip_a_bit(content):
    middle = len(content) * 3 // 4
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.slow
@pytest.mark.parametrize("damage", [lambda c: b"", lambda c: c[:-5], flip_a_bit, lambda c: safetensors.torch.save({})])
def test_a_damaged_snapshot_is_passed_over(steps_with, damage):
    store = Store()
    run_fit(*volume_fit(budget=0.5), store)
    store.update({name: damage(content) for name, content in store.items()})
    assert steps_with(store, *volume_fit()) == (4, 4)


@pytest.mark.parametrize("chosen", [{"loss": "ce", "schedule": "one-cycle"}, {"loss": "supcon"}])
def test_a_label_fraction_takes_the_steps_of_all_labels_and_its_tested_model_trains_once(steps_with, chosen):
    store, (request, pixels) = Store(), volume_fit(chosen, labelled=np.arange(32) % 2 == 0)
    run_fit(replace(request, trained_again=True), pixels, store)
    assert steps_with(store, request, pixels) == (0, 8)
    assert steps_with(Store(), replace(request, labelled=None), pixels) == (4, 4)
