"""What `torch.optim.AdamW` would cost a worker, beside our call of the same kernel: python -m benchmarks.optimiser"""

import resource
import sys
import time
from collections.abc import Callable

import torch

from trainables.kernels.adamw import FusedAdamW
from trainables.networks.resnet3d import ResNet3d

STEPS = 200


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(name: str, make_step: Callable[[], Callable[[], object]]) -> str:
    memory, start = peak_mib(), time.process_time()
    step = make_step()
    step()
    first = time.process_time()
    for _ in range(STEPS):
        step()
    later = (time.process_time() - first) / STEPS
    return f"| {name} | {first - start:.2f} | {peak_mib() - memory:.0f} | {1000 * later:.2f} |"


def main() -> None:
    torch.set_num_threads(1)
    network = ResNet3d((1, 16, 16, 16), depth=10, width=8)
    network(torch.randn(4, 1, 16, 16, 16)).sum().backward()

    def ours() -> Callable[[], object]:
        optimiser = FusedAdamW(network.parameters(), 0.0, scale_loss=False)
        return lambda: optimiser.step(1e-3)

    print("| optimiser | first step, s | added memory, MiB | each later step, ms |\n|---|---|---|---|")
    print(measure("nestfold", ours))  # first, as the other's imports stay
    print(measure("torch.optim.AdamW", lambda: torch.optim.AdamW(network.parameters(), fused=True).step))


if __name__ == "__main__":
    main()
