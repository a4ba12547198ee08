from dataclasses import replace

import pytest
import safetensors.torch
import torch

from tests.trainables.tiny_fits import assert_identical, image_fit
from tests.trainables.training.test_snapshots import Store
from trainables.contract.references import WeightsFile
from trainables.contract.request import RecipeError
from trainables.networks.stored_weights import LEFT_OUT, whole_weights, with_pretrained, without_pretrained
from trainables.training.fit import run_fit


@pytest.mark.parametrize("save", [safetensors.torch.save_file, torch.save])
def test_only_tensors_with_the_files_very_bits_are_left_out(tmp_path, save):
    start = {"a": torch.arange(40.0), "zero": torch.zeros(3), "count": torch.tensor(7), "none": torch.empty(0)}
    save(start, tmp_path / "start")
    file = WeightsFile.read(tmp_path / "start")
    kept = {"late": torch.arange(40.0).clamp(max=38), "signed": -torch.zeros(3), "shaped": torch.zeros(3, 1)}
    state = kept | {f"encoder.{name}": one.clone() for name, one in start.items()} | {"again": torch.arange(40.0)}
    stored = without_pretrained(state, file)
    assert set(stored) == {*kept, LEFT_OUT}
    assert whole_weights([safetensors.torch.save(stored)], [file]) == safetensors.torch.save(state)
    with pytest.raises(RecipeError, match=file.digest):
        with_pretrained(stored, [replace(file, digest="another")])


def test_a_file_in_a_format_of_the_recipes_own_spares_nothing(tmp_path):
    (tmp_path / "start.txt").write_text("0 0 0")
    state = {"bias": torch.zeros(3)}
    assert without_pretrained(state, WeightsFile.read(tmp_path / "start.txt")) is state


def test_a_frozen_encoder_is_in_neither_the_weights_nor_a_snapshot(local_weights):
    _, file = local_weights
    chosen = {"pretrained": True, "weights": str(file), "patch_epochs": 0}
    request, pixels = image_fit(chosen, pretrained=WeightsFile.read(file), keep_model=True, trained_again=True)
    result = run_fit(request, pixels, store := Store())
    assert max(map(len, [result.weights, *store.values()])) < file.stat().st_size / 20
    assert_identical(run_fit(request, pixels, store), result)
