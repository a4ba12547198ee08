"""Checks that nestfold's fits are right on this machine's GPU, and times them.

    python -m benchmarks.gpu [METHOD ...] [--small] [--no-timing]

Needs torch and timm alone, and downloads nothing: the samples are synthetic and the weights start at random.
Prints PASS or FAIL for each check, and exits with status 1 if any fails.
"""

import argparse
import functools
import subprocess
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from trainables.contract.recipe import Stage
from trainables.contract.references import RecipeReference
from trainables.contract.request import FitRequest, FitResult, SettingValues
from trainables.devices import hardware
from trainables.devices.description import CUDA_CONTEXT_BYTES, Precision, gpu_share_for
from trainables.inference import features, prediction
from trainables.kernels.determinism import repeatable
from trainables.training.fit import PreparedFit, run_fit
from trainables.training.loop import StageRun

METHODS: dict[str, tuple[str, SettingValues]] = {
    "ce": ("contrastive", {"loss": "ce"}),
    "ce-augmented": ("contrastive", {"loss": "ce", "augment": True}),
    "simclr": ("contrastive", {"loss": "simclr"}),
    "supcon": ("contrastive", {"loss": "supcon"}),
    "supcon+ce": ("contrastive", {"loss": "supcon+ce"}),
    "curriculum": ("curriculum", {}),
    "curriculum-by-epochs": ("curriculum", {"finetune": "head-by-epochs"}),
    "curriculum-all": ("curriculum", {"finetune": "all"}),
    "whole-images": ("curriculum", {"patch_epochs": 0, "finetune": "all"}),
    "finetune-images": ("finetune", {"augment": True, "symmetries": "flips", "input_size": 40}),
    "finetune-volumes": ("finetune", {"model": "resnet3d", "symmetries": "all"}),
}
PROBE = "probe"  # it trains no network, so only its features are checked
# Far above float32's rounding, which a ReLU or a pool can turn into a step; far below what a wrong kernel gives.
LIMITS = {"loss": 1e-3, "gradients": 0.05, "probabilities": 1e-3, "embeddings": 0.01, "Grad-CAM": 0.05}
LIMITS |= {"features": 1e-3, "places": 0.01}
FLOAT32_LIMIT = 2e-5  # TF32 is wrong by about 3e-4
AUROC_LIMIT = 0.1
TIMED_CASES = ("paper-epoch", "curriculum", "reduced-28")

Verdict = tuple[bool, str]


@dataclass(frozen=True)
class Job:
    request: FitRequest
    pixels: np.ndarray

    def run(self, *snapshots: Any) -> FitResult:
        return run_fit(self.request, self.pixels, *snapshots, snapshot_seconds=0)


def job(method: str, precision: Precision, *, small: bool, samples: int = 16, epochs: int = 1) -> Job:
    """A fit of the paper's network or of a small one. Every second sample has a bright lesion."""
    recipe, chosen = METHODS[method]
    if volumes := recipe == "contrastive" or chosen.get("model") == "resnet3d":
        shape = (1, *[16 if small else 32] * 3)
        settings: dict[str, Any] = {"depth": 10, "width": 4} if small else {}
    else:
        shape = (3, *[48 if small else 256] * 2)
        settings = {"model": "test_resnet"} if small else {}
    if recipe != "contrastive":
        settings["pretrained"] = False
    if recipe == "curriculum":
        settings |= {"patch_size": 32 if small else 160, "patch_epochs": epochs, "patches_per_image": 1}
    settings |= {"epochs": epochs, "batch_size": 8, "lr": 5e-3 if small else 1e-4, **chosen}
    rng, rows, lesion = np.random.default_rng(0), np.arange(samples * 3 // 2), shape[1] // 2
    pixels = rng.normal(-0.3, 0.1, (len(rows), *shape))
    for sample in pixels[1::2]:
        sample[:, *(slice(start, start + lesion) for start in rng.integers(0, lesion, len(shape) - 1))] += 0.8
    stored = pixels.astype(np.float16) if volumes else ((pixels + 1) * 127.5).astype(np.uint8)
    train, held_out = rows[:samples], rows[samples:]
    request = FitRequest(
        RecipeReference(recipe), settings, 1, precision, 0, 2, train, train % 2, [], [held_out], True, lineage="gpu"
    )
    return Job(request, stored)


def on_cpu(work: Callable[[], Any]) -> Any:
    with hardware.borrowed(torch.get_num_threads(), 0):
        return work()


def relative_error(found: np.ndarray, right: np.ndarray) -> float:
    found, right = found.astype(np.float64), right.astype(np.float64)
    return float(np.linalg.norm(found - right) / (np.linalg.norm(right) or 1))


def within_limits(errors: dict[str, float]) -> Verdict:
    said = ", ".join(f"{name} off by {error:.1e} (limit {LIMITS[name]:g})" for name, error in errors.items())
    return all(error <= LIMITS[name] for name, error in errors.items()), said


def identical(one: FitResult, other: FitResult) -> bool:
    return one.weights == other.weights and np.array_equal(one.probabilities, other.probabilities)


def float32_is_float32() -> Verdict:
    rng, device = np.random.default_rng(0), hardware.device()
    errors = []
    for operation, shapes in (
        (functional.conv2d, [(8, 64, 32, 32), (64, 64, 3, 3)]),
        (functional.conv3d, [(4, 32, 8, 8, 8), (32, 32, 3, 3, 3)]),
        (functional.linear, [(256, 512), (256, 512)]),
    ):
        inputs = [torch.from_numpy(rng.standard_normal(shape, np.float32)) for shape in shapes]
        with repeatable(device):
            found = operation(*(one.to(device) for one in inputs)).cpu()
        errors.append(relative_error(found.numpy(), operation(*(one.double() for one in inputs)).numpy()))
    return np.max(errors) <= FLOAT32_LIMIT, f"off float64 by {np.max(errors):.1e} (limit {FLOAT32_LIMIT:g})"


def first_steps(task: Job) -> list[tuple[np.ndarray, np.ndarray]]:
    """The loss and the gradients of each stage's first step. Later steps drift apart on any two machines."""
    fit, steps = PreparedFit.prepare(replace(task.request, precision="float32"), task.pixels), []
    for stage in (stage for stage in fit.stages if isinstance(stage, Stage)):
        # Each device has its own generator of noise.
        stage = replace(stage, augmentation=stage.augmentation and replace(stage.augmentation, noise=0))
        run = StageRun(fit.build(0), stage, fit.data, fit.request, 0)
        with repeatable(hardware.device()):
            run.advance()
        # After one step, Adam's running mean is a fixed multiple of the gradient.
        means = [tensor.cpu().flatten() for name, tensor in run.optimiser.state().items() if name.startswith("mean")]
        steps.append((run.losses[:1].cpu().numpy(), torch.cat(means).numpy()))
    return steps


def steps_as_on_cpu(task: Job) -> Verdict:
    pairs = zip(first_steps(task), on_cpu(lambda: first_steps(task)), strict=True)
    loss, gradients = np.max([list(map(relative_error, found, right)) for found, right in pairs], axis=0)
    return within_limits({"loss": loss, "gradients": gradients})


def predicts_as_on_cpu(task: Job) -> Verdict:
    request, found = task.request, task.run()
    saved = request.recipe, request.settings, request.classes, found.weights
    right = on_cpu(lambda: prediction.predict(*saved, task.pixels[request.held_out[0]], gradcam=True))
    outputs = {"probabilities": "probabilities", "embeddings": "embeddings", "Grad-CAM": "gradcam"}
    return within_limits({name: relative_error(getattr(found, o), getattr(right, o)) for name, o in outputs.items()})


def encodes_as_on_cpu(pixels: np.ndarray, *, small: bool) -> Verdict:
    settings = {"model": "test_resnet" if small else "vit_small_patch14_dinov2", "pretrained": False, "size": 56}
    encode = functools.partial(features.encode, RecipeReference(PROBE), settings, None, pixels, np.arange(2))
    found, right = encode(), on_cpu(encode)
    return within_limits({name: relative_error(found[name], right[name]) for name in right})


def learns_as_on_cpu(task: Job) -> Verdict:
    reference = replace(task, request=replace(task.request, precision="float32"))
    found, right = (
        np.mean(result.probabilities[1::2, 1, None] > result.probabilities[::2, 1])
        for result in (task.run(), on_cpu(reference.run))
    )
    said = f"held-out AUROC {found:.2f} in {task.request.precision}, and {right:.2f} on the CPU in float32"
    return min(found, right) >= 1 - AUROC_LIMIT, said


class FirstSnapshots(dict[str, bytes]):
    """As if the fit were killed just after each stage's first snapshot."""

    load, save = dict.get, dict.setdefault


def repeats(task: Job) -> Verdict:
    snapshots = FirstSnapshots()
    with hardware.determinism_warnings() as unrepeatable:
        first = task.run()
    faults = {
        "a repeat differs": not identical(task.run(snapshots), first),
        "no snapshot was saved": not snapshots,
        "a resumed fit differs": not identical(task.run(snapshots), first),
    }
    found = [fault for fault, happened in faults.items() if happened] + unrepeatable
    return not found, "; ".join(found) or "bit for bit, also when resumed from a snapshot"


def survives_running_out(task: Job) -> Verdict:
    card, threads = hardware.describe().gpu_bytes, torch.get_num_threads()
    hardware.peak_gpu_bytes()
    whole = task.run()
    peak = hardware.peak_gpu_bytes()
    try:
        with hardware.borrowed(threads, (CUDA_CONTEXT_BYTES + peak // 16) / card):
            task.run()
    except RuntimeError as error:
        if not hardware.is_out_of_gpu_memory(error):
            raise
    else:
        return False, "a fit ran in a sixteenth of the memory that it needs, so shares are not enforced"
    hardware.peak_gpu_bytes()
    with hardware.borrowed(threads, share := gpu_share_for(peak, card)):
        same = identical(task.run(), whole)
    outcome = "the same result as" if same else "another result than"
    return same, f"stopped at its cap; a retry in {share:g} of the card gave {outcome} the whole card"


def timed(cases: tuple[str, ...]) -> Verdict:
    hardware.peak_gpu_bytes()  # hands this process's memory back
    command = [sys.executable, "-m", "benchmarks.fit", *cases]
    status = subprocess.run(command, cwd=Path(__file__).parents[1]).returncode
    return status == 0, f"ended with status {status}; its times are above, and have no limit"


def checks(options: argparse.Namespace) -> dict[str, Callable[[], Verdict] | None]:
    """By name. None stands for one that needs a card, where there is none."""
    here = hardware.describe()
    listed: dict[str, Callable[[], Verdict] | None] = {"float32 is float32": float32_is_float32}
    for method in options.methods or [*METHODS, PROBE]:
        if method == PROBE:
            for kind in ("images", "volumes"):
                pixels = job(f"finetune-{kind}", "float32", small=options.small).pixels
                check = functools.partial(encodes_as_on_cpu, pixels, small=options.small)
                listed[f"{PROBE} encodes {kind} as on the CPU"] = check
            continue
        brief = job(method, here.precision, small=options.small)
        longer = job(method, here.precision, small=True, samples=32, epochs=8)
        listed |= {
            f"{method} steps as on the CPU": functools.partial(steps_as_on_cpu, brief),
            f"{method} predicts as on the CPU": functools.partial(predicts_as_on_cpu, brief),
            f"{method} learns as on the CPU": functools.partial(learns_as_on_cpu, longer),
            f"{method} repeats": functools.partial(repeats, brief),
        }
    hungry = job("supcon+ce", here.precision, small=options.small)
    listed["running out of memory"] = functools.partial(survives_running_out, hungry) if here.gpu_bytes else None
    if options.timing:
        listed["the fit benchmark"] = functools.partial(timed, TIMED_CASES[-1:] if options.small else TIMED_CASES)
    return listed


def report(name: str, check: Callable[[], Verdict] | None) -> str:
    try:
        passed, said = check() if check else (None, "needs a GPU")
    except Exception as error:  # one broken check must not hide the others
        traceback.print_exc()
        passed, said = False, repr(error)
    word = "SKIP" if passed is None else "PASS" if passed else "FAIL"
    print(f"{word}  {name}: {said}", flush=True)
    return word


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    known = ", ".join([*METHODS, PROBE])
    parser.add_argument("methods", nargs="*", metavar="METHOD", help=f"by default all of: {known}")
    parser.add_argument("--small", action="store_true", help="small networks; also runs without a GPU, as a rehearsal")
    parser.add_argument("--no-timing", dest="timing", action="store_false", help="leave out the fit benchmark")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.methods if name not in (*METHODS, PROBE)]:
        parser.error(f"no method {', '.join(unknown)}; there are {known}")
    with hardware.borrowed(min(8, torch.get_num_threads()), 1.0):
        here = hardware.describe()
        print(f"{here.device} in {here.precision}, torch {torch.__version__}, timm {metadata.version('timm')}")
        if here.gpu_fault and not options.small:
            print(f"FAIL  torch can use a GPU: {here.gpu_fault}")
            return 1
        words = [report(name, check) for name, check in checks(options).items()]
    print(f"{words.count('PASS')} passed, {words.count('FAIL')} failed, {words.count('SKIP')} skipped.")
    if here.gpu_bytes:
        free, total = torch.cuda.mem_get_info()
        print(
            f"CUDA and any other programs hold {(total - free - torch.cuda.memory_reserved()) / 2**20:.0f} MiB "
            f"of the card. Packing allows CUDA {CUDA_CONTEXT_BYTES / 2**20:.0f} MiB a fit."
        )
    else:
        print("This was a rehearsal on the CPU, and says nothing about a GPU.")
    return int("FAIL" in words)


if __name__ == "__main__":
    sys.exit(main())
