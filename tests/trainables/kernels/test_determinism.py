import functools
import warnings

import pytest
import torch

from trainables.devices import hardware
from trainables.kernels.determinism import repeatable


def switches():
    backends = torch.backends
    exact = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul
    return [one.fp32_precision for one in exact], backends.cudnn.benchmark, torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (torch.backends.cudnn, "benchmark", True),
        (torch.backends.cuda.matmul, "allow_tf32", True),
        (torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        (torch.backends.cudnn.conv, "fp32_precision", "ieee"),
    ],
)
def test_a_callers_own_switches_are_overruled_and_then_restored(request, owner, name, value):
    request.addfinalizer(functools.partial(setattr, owner, name, getattr(owner, name)))
    setattr(owner, name, value)
    before = switches()
    with repeatable(torch.device("cuda")):
        assert switches() == (["ieee"] * 4, False, True)
    assert switches() == before and getattr(owner, name) == value


def test_a_recipe_may_still_use_cudnns_flags():
    with repeatable(torch.device("cpu")), torch.backends.cudnn.flags(enabled=False):
        assert not torch.backends.cudnn.enabled


def test_each_unrepeatable_operation_is_named_once_and_other_warnings_pass():
    for _ in range(2):  # Python shows a warning only once by default
        with (
            pytest.warns(UserWarning, match="something else") as shown,
            repeatable(torch.device("cuda")),
            hardware.determinism_warnings() as sentences,
        ):
            for _ in range(2):
                torch.zeros(1).put_(torch.tensor([0]), torch.ones(1))
            warnings.warn("Flash Attention defaults to a non-deterministic algorithm. To explicitly...", stacklevel=1)
            warnings.warn("something else", stacklevel=1)
        assert len(shown) == 1
        assert [sentence.split(" for ")[1].split(",")[0] for sentence in sentences] == ["put_", "Flash Attention"]
