"""`python -m benchmarks.gpu`: what it needs, and that each of its checks can fail."""

import itertools
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks import gpu
from trainables.devices import gpu_faults, hardware
from trainables.inference import gradcam
from trainables.kernels import stem_pool
from trainables.kernels.adamw import FusedAdamW
from trainables.networks import building

ROOT = Path(__file__).parents[3]


def installed_with(*names):
    found, waiting = set(), list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            needs = map(Requirement, metadata.requires(name) or [])
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return found


@pytest.mark.slow
def test_it_runs_with_torch_and_timm_alone(tmp_path):
    allowed = installed_with("torch", "timm")
    owners = {module: set(map(canonicalize_name, names)) for module, names in metadata.packages_distributions().items()}
    absent = {module for module, names in owners.items() if not names & allowed} - {"trainables", "benchmarks"}
    assert {"ray", "pydantic", "pandas", "scipy", "psutil"} <= absent
    # Through sitecustomize, so that the benchmark's child processes lack them too.
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({sorted(absent)}))")
    script = """
import runpy, sys
from benchmarks import fit
assert sys.modules["ray"] is None
for side in fit.SIDES:
    for case in fit.volumes(4, 16, 10, 2, 4), fit.images(4, 32, "test_resnet"):
        assert fit.measure(case, side, 1, [])["wall"] > 0
sys.argv[1:] = "--small", "--no-timing", "curriculum"
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""
    environment = {"PYTHONPATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "5 passed, 0 failed, 1 skipped" in done.stdout and "says nothing about a GPU" in done.stdout


def test_without_a_usable_gpu_it_fails_with_the_cause(monkeypatch, capsys):
    monkeypatch.setattr(gpu_faults, "why_unusable", lambda: "The driver is too old.")
    assert gpu.main([]) == 1
    assert "FAIL  torch can use a GPU: The driver is too old." in capsys.readouterr().out


def test_a_check_that_fails_or_raises_sets_the_status_and_hides_no_other(card, monkeypatch, capsys):
    listed = {"a": lambda: (False, "off"), "b": lambda: 1 / 0, "c": lambda: (True, "near")}
    monkeypatch.setattr(gpu, "checks", lambda options: listed)
    assert gpu.main([]) == 1
    assert re.findall(r"^(\w+)  (\w):", capsys.readouterr().out, re.M) == [("FAIL", "a"), ("FAIL", "b"), ("PASS", "c")]


@pytest.mark.slow
def test_a_benchmark_that_breaks_fails():
    assert not gpu.timed(("no-such-case",))[0]


@pytest.fixture
def job():
    return gpu.job("ce", "float32", small=True, samples=10)


def test_rounding_to_tf32_fails(card, monkeypatch):
    def as_tf32(inputs, weight):
        return inputs.half().float() @ weight.T if inputs.is_cuda else inputs @ weight.T  # as many digits

    monkeypatch.setattr(gpu.functional, "linear", as_tf32)
    assert not gpu.float32_is_float32()[0]


def test_a_wrong_kernel_fails(card, job, monkeypatch):
    pool = stem_pool.max_pool_by_planes
    monkeypatch.setattr(stem_pool, "max_pool_by_planes", lambda maps: pool(maps).roll(1, 2))
    assert not gpu.steps_as_on_cpu(job)[0] and not gpu.predicts_as_on_cpu(job)[0]


def test_a_wrong_gradient_alone_fails(card, job, monkeypatch):
    pool = stem_pool.max_pool_by_planes
    monkeypatch.setattr(stem_pool, "max_pool_by_planes", lambda maps: pool(maps.detach() + (maps - maps.detach()) / 2))
    assert not gpu.steps_as_on_cpu(job)[0]


def test_a_wrong_map_alone_fails(card, job, monkeypatch):
    real = gradcam.Tap.gradcam
    monkeypatch.setattr(gradcam.Tap, "gradcam", lambda *given: real(*given).flip(-1 if given[1].is_cuda else ()))
    assert not gpu.predicts_as_on_cpu(job)[0]


def test_a_card_that_learns_nothing_fails(card, monkeypatch):
    encode = building.encode
    monkeypatch.setattr(building, "encode", lambda net, x, precision: encode(net, x * (not x.is_cuda), precision))
    passed, said = gpu.learns_as_on_cpu(gpu.job("ce", "float32", small=True, samples=8, epochs=6))
    assert not passed and "1.00 on the CPU" in said


def test_a_repeat_or_a_resumed_fit_that_differs_fails(job, monkeypatch):
    monkeypatch.setattr(FusedAdamW, "restore", lambda *_: None)
    assert gpu.repeats(job) == (False, "a resumed fit differs")
    encode, calls = building.encode, itertools.count()
    monkeypatch.setattr(building, "encode", lambda *given: encode(*given) + 1e-4 * next(calls))
    assert "a repeat differs" in gpu.repeats(job)[1]


@pytest.mark.slow
def test_running_out_of_memory_passes_only_with_a_cap_that_holds(card, job, monkeypatch):
    assert gpu.survives_running_out(job)[0]
    assert hardware.device().type == "cuda" and card.cap == 1
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", lambda cap: None)
    assert not gpu.survives_running_out(job)[0]
