import numpy as np
import pytest
import torch
from captum.attr import LayerGradCam

from tests.trainables.tiny_fits import CONTRASTIVE, CURRICULUM, planted, request_for
from trainables.inference.gradcam import find_layer
from trainables.networks.inputs import as_input
from trainables.networks.resnet3d import ResNet3d
from trainables.networks.timm_encoder import TimmEncoder
from trainables.training.fit import PreparedFit

LESION = 8


@pytest.fixture(scope="module", params=["volumes", "images"])
def trained(request):
    torch.set_num_threads(1)
    if request.param == "volumes":
        recipe, shape, chosen = "contrastive", (1, 20, 20, 20), CONTRASTIVE | {"loss": "ce", "width": 8, "epochs": 5}
    else:
        recipe, shape, chosen = (
            "curriculum",
            (3, 64, 64),
            CURRICULUM | {"patch_epochs": 0, "finetune": "all", "epochs": 6},
        )
    pixels, labels, corners = planted(72, shape, lesion=LESION)
    fit = PreparedFit.prepare(request_for(recipe, chosen, labels, held_out=24, keep_model=True), pixels)
    network, _ = fit.train(0, None)
    return network, fit.predict([[network]], pixels, fit.request.held_out), pixels[-24:], labels[-24:], corners[-24:]


@pytest.mark.slow
def test_maps_equal_captums(trained):
    network, result, pixels, *_ = trained
    samples, predicted = as_input(torch.tensor(pixels)), result.probabilities.argmax(axis=1).tolist()
    captum = LayerGradCam(network.requires_grad_(), find_layer(network.encoder, samples[:1]))
    expected = captum.attribute(samples, predicted, relu_attributions=True).detach().flatten(1)
    expected /= expected.amax(dim=1, keepdim=True).clamp(min=1e-30)
    np.testing.assert_allclose(result.gradcam.reshape(24, -1), expected, atol=2e-3)


def test_the_peak_lies_on_the_planted_lesion(trained):
    _, result, pixels, labels, corners = trained
    assert (result.probabilities.argmax(axis=1) == labels).mean() > 0.9
    maps = result.gradcam[labels == 1]
    cell = np.array(pixels.shape[2:]) / maps.shape[1:]
    peaks = (np.array([np.unravel_index(m.argmax(), m.shape) for m in maps]) + 0.5) * cell
    touches = (np.abs(peaks - (corners[labels == 1] + LESION / 2)) <= (LESION + cell) / 2).all(axis=1)
    assert touches.mean() >= 0.75


@pytest.mark.parametrize(
    ("edge", "depth", "name"), [(32, 18, "layer2"), (32, 50, "layer2"), (64, 10, "layer3"), (8, 10, None)]
)
def test_volumes_use_the_last_stage_with_extent(edge, depth, name):
    encoder = ResNet3d((1, edge, edge, edge), depth, 2).eval()
    assert find_layer(encoder, torch.zeros(1, 1, edge, edge, edge)) is (name and encoder.get_submodule(name))


def test_images_use_a_stages_output_and_not_the_inside_of_a_block():
    encoder = TimmEncoder("resnet14t", None).eval()
    assert find_layer(encoder, torch.zeros(1, 3, 96, 96)) is encoder.model.layer3
    assert find_layer(encoder, torch.zeros(1, 3, 128, 128)) is encoder.model.layer4
