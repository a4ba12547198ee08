"""The choice of device, and shares of a card."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.trainables.tiny_fits import quick
from trainables.devices import hardware
from trainables.devices.description import CUDA_CONTEXT_BYTES, GPU_SHARES, gpu_share_for, torch_bytes_for


@pytest.mark.parametrize(("major", "precision"), [(9, "bfloat16"), (8, "bfloat16"), (7, "float16"), (6, "float32")])
def test_a_card_is_described(card, major, precision):
    card.major = major
    assert hardware.describe() == hardware.Hardware("Pretend card", precision, card.total_memory)


@pytest.mark.parametrize("share", GPU_SHARES)
def test_the_caps_and_contexts_of_a_full_card_just_fit(card, share):
    hardware.set_up(1, share)
    assert (card.cap * card.total_memory + CUDA_CONTEXT_BYTES) / share == pytest.approx(card.total_memory)


def test_a_borrowed_set_up_is_given_back(card):
    card.cap = 0.7
    with hardware.borrowed(2, 0.01):
        assert (torch.get_num_threads(), card.cap) == (2, 0)
    with hardware.borrowed(2, 0):
        assert hardware.device().type == "cpu"
    assert (torch.get_num_threads(), card.cap, hardware.device().type) == (1, 0.7, "cuda")


@quick
@given(st.integers(2 * 2**30, 200 * 2**30), st.floats(0, 1))
def test_a_measured_share_is_the_smallest_that_holds_the_fit(card_bytes, used):
    peak = int(card_bytes * used**3)
    share = gpu_share_for(peak, card_bytes)
    assert share == 1 or torch_bytes_for(share, card_bytes) >= peak
    assert share == 1 / 8 or torch_bytes_for(share / 2, card_bytes) <= 1.25 * peak


@pytest.mark.parametrize(("native", "precision"), [(True, "bfloat16"), (False, "float32")])
def test_a_cpu_trains_in_bfloat16_only_where_that_is_native(monkeypatch, native, precision):
    monkeypatch.setattr(hardware, "_gpu_share", 0)
    monkeypatch.setattr(hardware, "cpu_has_bfloat16", lambda: native)
    assert hardware.describe().precision == precision


def test_the_peak_is_the_most_held_since_it_was_last_read(card):
    hardware.peak_gpu_bytes()
    torch.zeros(1000, device="cuda"), torch.zeros(10, device="cuda")
    assert [hardware.peak_gpu_bytes(), hardware.peak_gpu_bytes()] == [4000, 0]
