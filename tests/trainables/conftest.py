import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture
def card():
    from tests.trainables.pretend_card import plugged_in

    with plugged_in() as card:
        yield card
