import pytest
import safetensors.torch
import torch


@pytest.fixture(autouse=True)
def one_thread_and_one_seed():
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture
def card():
    from tests.trainables.pretend_card import plugged_in

    with plugged_in() as card:
        yield card


@pytest.fixture
def local_weights(tmp_path):
    import timm

    model = timm.create_model("test_resnet").eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    safetensors.torch.save_file(model.state_dict(), tmp_path / "no-suffix")
    return model, tmp_path / "no-suffix"
