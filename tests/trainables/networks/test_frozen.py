import threading

import pytest
import timm
import torch
from torch import nn

from trainables.kernels.kernel_guard import guard_convolutions
from trainables.networks.frozen import Remembering, folded


def norms(encoder):
    return [module for module in encoder.modules() if isinstance(module, nn.BatchNorm2d)]


def as_if_trained(encoder):
    for norm in norms(encoder):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data.uniform_(0.5, 1.5)
    guard_convolutions(encoder)
    return encoder.eval().requires_grad_(False)


@pytest.mark.parametrize("model", ["test_resnet", "test_efficientnet"])
def test_folding_removes_the_norms_of_a_copy_and_keeps_the_features(model):
    encoder, images = as_if_trained(timm.create_model(model, num_classes=0)), torch.randn(3, 3, 32, 32)
    expected, faster = encoder(images), folded(encoder, (3, 32, 32))
    assert norms(encoder) and not norms(faster)
    torch.testing.assert_close(faster(images), expected, rtol=1e-4, atol=1e-4)
    assert torch.equal(encoder(images), expected)


def test_a_convolution_with_a_second_reader_is_not_folded():
    class Skipping(nn.Sequential):
        def forward(self, images):
            maps = self[0](images)
            return (maps + self[1](maps)).flatten(1)

    encoder = as_if_trained(Skipping(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)))
    assert folded(encoder, (3, 8, 8)) is encoder


class ReadByHook(nn.Sequential):
    def __init__(self, *layers):
        super().__init__(*layers)
        self.seen = {}
        self[1].register_forward_hook(lambda module, inputs, maps: self.seen.update(maps=maps))

    def forward(self, images):
        super().forward(images)
        return self.seen["maps"]


@pytest.mark.parametrize("oddity", ["hook", "parametrised weight", "lock"])
def test_an_encoder_that_cannot_be_copied_faithfully_is_used_as_it_is(oddity):
    encoder = (ReadByHook if oddity == "hook" else nn.Sequential)(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
    if oddity == "parametrised weight":
        nn.utils.parametrizations.weight_norm(encoder[0])
    encoder.lock = threading.Lock() if oddity == "lock" else None
    assert folded(as_if_trained(encoder), (3, 8, 8)) is encoder


def test_what_is_remembered_belongs_to_one_encoder():
    samples, encoder = torch.randn(3, 4), nn.Sequential(nn.Linear(4, 2), nn.Identity()).requires_grad_(False)
    torch.testing.assert_close(Remembering(encoder, "one")(samples), encoder(samples))
    encoder[0].bias += 1
    torch.testing.assert_close(Remembering(encoder, "one")(samples), encoder(samples))
    encoder[1] = nn.Tanh()
    torch.testing.assert_close(Remembering(encoder, "another")(samples), encoder(samples))
