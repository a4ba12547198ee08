import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from tests.trainables.tiny_fits import planted
from trainables.contract.references import RecipeReference, WeightsFile
from trainables.contract.request import RecipeError
from trainables.inference.features import encode, frozen_encoder
from trainables.recipes import catalogue

PROBE = RecipeReference("probe")
RANDOM = {"model": "test_resnet", "pretrained": False, "size": 64, "slices": 1}


def encoded(pixels, rows=None, weights=None, **changes):
    return encode(PROBE, RANDOM | changes, weights, pixels, np.arange(len(pixels)) if rows is None else np.array(rows))


@pytest.mark.parametrize(("model", "depths"), [("test_resnet", [3, 4]), ("test_vit", [3, 5]), ("test_vit3", [5, 8])])
def test_features_are_the_mean_and_spread_of_timms_own_maps(tmp_path, model, depths):
    is_vit = "vit" in model
    reference = timm.create_model(model, **{"dynamic_img_size": True} if is_vit else {}).eval()
    safetensors.torch.save_file(reference.state_dict(), tmp_path / "weights")
    pixels, _, _ = planted(2, (3, 64, 96))
    found = encoded(pixels, weights=WeightsFile.read(tmp_path / "weights"), model=model, pretrained=True, size=96)

    mean, std = (torch.tensor(reference.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    inputs, expected = (torch.tensor(pixels) / 255 - mean) / std, []
    for maps in reference.forward_intermediates(inputs, depths, norm=is_vit, intermediates_only=True):
        maps = functional.rms_norm(maps.detach(), maps.shape[1:], eps=0)
        expected += [maps.mean(dim=(2, 3)), maps.std(dim=(2, 3), correction=0)]
    np.testing.assert_allclose(found["features"], torch.cat(expected, dim=1), atol=3e-3)


@pytest.mark.parametrize(
    ("shape", "lesion", "changes"),
    [
        ((3, 48, 96), np.s_[4:16, 72:84], {"size": 192}),
        ((3, 48, 96), np.s_[32:44, 20:32], {"size": 192, "model": "test_vit"}),
        ((1, 24, 32, 16), np.s_[2:8, 22:30, 6:10], {"size": 128}),
        ((2, 32, 32, 6), np.s_[22:30, 2:10, 4:6], {"size": 128}),
    ],
)
def test_the_heat_map_peaks_on_a_planted_lesion(shape, lesion, changes):
    labels = np.arange(10) % 2
    pixels = np.random.default_rng(0).normal(0, 0.05, (len(labels), *shape)).astype(np.float16)
    pixels[(labels == 1, slice(-1, None), *lesion)] = 1
    found = encoded(pixels, **changes)
    head = LogisticRegression().fit(found["features"][:-1], labels[:-1])
    [heat] = catalogue.load_linear_recipe(PROBE, {}).heat_maps(found["places"][-1:].astype(np.float32), head.coef_)
    peak = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape
    centre = [(span.start + span.stop) / 2 / edge for span, edge in zip(lesion, shape[1:], strict=True)]
    assert np.abs(peak - centre).max() < 0.2


def test_a_sample_gets_the_same_bits_alone_and_from_an_encoder_built_anew():
    pixels, _, _ = planted(4, (1, 12, 12, 12))
    together, alone = encoded(pixels), encoded(pixels, [2])
    assert (together["features"].dtype, together["places"].dtype) == (np.float32, np.float16)
    assert all(np.array_equal(together[name][2:3], alone[name]) for name in together)
    torch.manual_seed(5)
    anew = frozen_encoder(PROBE, RANDOM, None, pixels.shape[1:])
    np.testing.assert_array_equal(anew(torch.tensor(pixels[2:3]).float()).features, alone["features"])
    np.testing.assert_allclose(anew(torch.tensor(pixels).float()).features, together["features"], atol=1e-4)


def test_each_file_of_a_sample_keeps_features_of_its_own():
    pixels, _, _ = planted(2, (3, 32, 32))
    both = encoded(np.concatenate(pixels)[None])["features"]
    np.testing.assert_allclose(np.sort(both[0]), np.sort(encoded(pixels)["features"], axis=None), atol=1e-4)


def test_a_centred_probe_minds_the_centre_more():
    pixels = np.zeros((3, 3, 128, 128), np.uint8)
    pixels[1, :, 56:72, 56:72] = pixels[2, :, 8:24, 8:24] = 255
    ratios = []
    for centred in (False, True):
        blank, middle, corner = encoded(pixels, size=128, centred=centred)["features"]
        ratios.append(np.linalg.norm(middle - blank) / np.linalg.norm(corner - blank))
    assert ratios[1] > 1.5 * ratios[0]


def test_a_blank_sample_has_finite_features_and_places():
    assert all(np.isfinite(array).all() for array in encoded(np.zeros((1, 1, 8, 8, 2), np.float16), size=16).values())


def test_a_model_of_one_size_gets_that_size_and_refuses_another():
    pixels, _, _ = planted(1, (3, 20, 30))
    windowed = {"model": "efficientvit_m0"}
    assert encoded(pixels, size=None, **windowed)["features"].shape == (1, 2 * (128 + 192))
    with pytest.raises(RecipeError, match="takes only 224 pixels"):
        encoded(pixels, size=96, **windowed)


def test_weights_that_were_asked_for_never_become_random_ones():
    with pytest.raises(RecipeError, match="ask for pretrained weights"):
        encoded(planted(1, (3, 32, 32))[0], pretrained=True)
