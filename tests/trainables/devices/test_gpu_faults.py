import platform
import re
from types import SimpleNamespace

import pytest
import torch

from trainables.devices import gpu_faults, hardware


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
