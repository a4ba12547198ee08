"""The choice of device, shares of a card, what is said of a GPU that cannot be used, and the deterministic set-up."""

import functools
import platform
import re
import warnings
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.trainables.tiny_fits import quick
from trainables.devices import gpu_faults, hardware
from trainables.devices.description import CUDA_CONTEXT_BYTES, GPU_SHARES, gpu_share_for, torch_bytes_for
from trainables.devices.determinism import repeatable


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Linux, a CUDA build of torch, and no GPU or nvidia-smi."""
    monkeypatch.setattr(gpu_faults, "why_unusable", gpu_faults.why_unusable.__wrapped__)
    monkeypatch.setattr(gpu_faults, "_run_a_kernel", failing("Found no NVIDIA driver on your system."))
    monkeypatch.setattr(hardware, "_gpu_share", None)
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return monkeypatch


def failing(message):
    def fail():
        raise RuntimeError(message)

    return fail


def fault_with(share):
    hardware.set_up(1, share)
    here = hardware.describe()
    assert hardware.device().type == "cpu" and here.gpu_bytes == 0 and here.device
    return here.gpu_fault


def test_a_machine_without_a_gpu_has_a_fault_only_if_it_was_given_one(machine):
    assert fault_with(None) is None and fault_with(0) is None
    assert "no NVIDIA driver" in fault_with(0.5)


@pytest.mark.parametrize(
    ("error", "said"),
    [
        ("The NVIDIA driver on your system is too old (found version 12020).", "Update the driver"),
        ("CUDA error: no kernel image is available for execution on the device", "V100 is sm_70.*only for sm_75"),
        ("CUDA error: out of memory", "Another program"),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "Another program"),
        ("CUDA unknown error\nmore", r"cannot start CUDA \(CUDA unknown error\)"),
    ],
)
def test_an_unusable_card_is_explained(machine, error, said):
    machine.setattr(gpu_faults, "_run_a_kernel", failing(error))
    machine.setattr(torch.cuda, "device_count", lambda: 1)
    machine.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(name="V100", major=7, minor=0))
    machine.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80"])
    assert re.search(said, fault_with(1)) and fault_with(None) == fault_with(1)


def test_a_cpu_only_torch_beside_a_card_is_named_unless_the_card_is_hidden(machine, tmp_path):
    machine.setattr(torch.backends.cuda, "is_built", lambda: False)
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho No devices found.")
    tool.chmod(0o700)
    assert fault_with(None) is None
    tool.write_text("#!/bin/sh\necho 'GPU 0: Tesla T4 (UUID: GPU-0)'")
    assert "built without CUDA" in fault_with(None)
    machine.setenv("CUDA_VISIBLE_DEVICES", "")
    assert fault_with(None) is None


def test_apple_silicon_is_named(machine):
    machine.setattr(platform, "system", lambda: "Darwin")
    machine.setattr(platform, "machine", lambda: "arm64")
    assert "Apple" in fault_with(None) and "Apple" in fault_with(1)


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


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (torch.OutOfMemoryError("Tried to allocate 2.00 GiB"), True),
        (torch.AcceleratorError("CUDA error: out of memory"), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"), True),
        (RuntimeError("GET was unable to find an engine to execute this computation"), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED"), False),
        (torch.AcceleratorError("CUDA error: device-side assert triggered"), False),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), False),
        (MemoryError("out of memory"), False),
    ],
)
def test_running_out_of_gpu_memory_is_told_from_other_errors(error, expected):
    assert hardware.is_out_of_gpu_memory(error) is expected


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
