import pytest
import torch

from trainables.networks.inputs import as_input
from trainables.networks.timm_encoder import TimmEncoder


@pytest.mark.parametrize("pickled", [False, True])
def test_the_encoder_equals_timms_with_its_own_preprocessing(local_weights, pickled):
    model, file = local_weights
    if pickled:
        torch.save(model.state_dict(), file)
    images = torch.randint(0, 256, (2, 3, 40, 40), dtype=torch.uint8)
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = model.forward_head(model.forward_features((images / 255 - mean) / std), pre_logits=True)
    torch.testing.assert_close(
        TimmEncoder("test_resnet", file).eval()(as_input(images)), expected, atol=1e-4, rtol=1e-4
    )


def test_two_channels_start_from_the_pretrained_weights_of_one(local_weights):
    images = torch.rand(2, 3, 40, 56)
    one, two = (TimmEncoder("test_resnet", local_weights[1], channels).eval() for channels in (3, 6))
    torch.testing.assert_close(two(images.repeat(1, 2, 1, 1)), one(images), atol=1e-4, rtol=1e-4)
